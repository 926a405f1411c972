#include "fastnet/cluster/supervision.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "fastnet/core/log.h"
#include "fastnet/dist/launcher.h"
#include "fastnet/runtime/process.h"

namespace fastnet::cluster {
namespace {

std::atomic<bool> is_saving = false;

void send_heartbeats(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    notify(Notice::Kind::heartbeat, is_saving ? 1 : 0);
    stopped.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
  }
}

}  // namespace

std::string Supervision::text() const {
  return fmt::format("{} {} {:d} {:d}", launch, attempt, has_checkpoint, on_terminal);
}

std::optional<Supervision> Supervision::from_environment() {
  const char* text = std::getenv(kVariable);
  if (text == nullptr) return std::nullopt;
  Supervision result;
  std::istringstream words(text);
  words >> result.launch >> result.attempt >> result.has_checkpoint >> result.on_terminal;
  return words ? std::optional(result) : std::nullopt;
}

std::string Notice::line() const {
  constexpr size_t kMostBytes = 3000;  // so that no pipe splits it
  std::string flat = text.substr(0, kind == Kind::host ? text.size() : kMostBytes);
  std::ranges::replace(flat, '\n', ' ');
  return fmt::format("{}{} {} {} {}\n", kMark, static_cast<int>(kind), rank, number, flat);
}

std::optional<Notice> Notice::parse(std::string_view line) {
  std::istringstream words(std::string(line.substr(kMark.size())));
  int code = 0;
  Notice notice;
  if (!(words >> code >> notice.rank >> notice.number)) return std::nullopt;
  notice.kind = static_cast<Kind>(code);
  std::getline(words.ignore(), notice.text);
  return notice;
}

void notify(Notice::Kind kind, int64_t number, const std::string& text) {
  static const bool supervised = Supervision::from_environment().has_value();
  static const int rank = dist::launcher_seat().rank;
  if (!supervised) return;
  const std::string line = Notice{kind, rank, number, text}.line();
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, line.data(), line.size());
}

void note_saving(bool saving) { is_saving = saving; }

std::jthread join_supervisor() {
  const std::optional<Supervision> supervision = Supervision::from_environment();
  if (!supervision) return {};
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a rank that outlived its job would hold on to its GPU
  stop_on_signal(kRanksLostSignal, false);
  if (supervision->on_terminal) {
    log::redirect_status([](const std::string& text) { notify(Notice::Kind::progress, 0, text); });
  }
  notify(Notice::Kind::heartbeat, 0);
  return std::jthread(send_heartbeats);
}

}  // namespace fastnet::cluster
