#include "fastnet/core/log.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <mutex>

#include "fastnet/core/escape.h"

namespace fastnet::log {
namespace {

// Prints each message whole, above the status line.
class Console : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set_status(const std::string& text) {
    const std::lock_guard lock(mutex_);
    print(erase_status() + text);
    status_ = text;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const char* label = "";
    if (message.level == spdlog::level::warn) label = "warning: ";
    if (message.level >= spdlog::level::err) label = "error: ";
    print(fmt::format("{}{}{}\n{}", erase_status(), label, message.payload, status_));
  }
  void flush_() override {}

  std::string erase_status() const { return status_.empty() ? "" : "\r\033[K"; }
  static void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

  std::string status_;
};

bool launched = false;
void (*draw_elsewhere)(const std::string&) = nullptr;

const std::shared_ptr<Console>& console() {
  static const auto sink = std::make_shared<Console>();
  return sink;
}

spdlog::level::level_enum to_spdlog(Level level) {
  switch (level) {
    case Level::trace: return spdlog::level::trace;
    case Level::debug: return spdlog::level::debug;
    case Level::info: return spdlog::level::info;
    case Level::warning: return spdlog::level::warn;
    default: return spdlog::level::err;
  }
}

// mpirun gives its ranks pipes, so ask where its own standard error goes.
bool launcher_on_terminal() {
  std::error_code ignored;
  const std::string target =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), ignored);
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

}  // namespace

void start(bool under_launcher) {
  launched = under_launcher;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("fastnet", console()));
}

void set_level(Level level) { spdlog::set_level(to_spdlog(level)); }

void write(Level level, const std::string& message) {
  spdlog::log(to_spdlog(level), text::escape(message, /*keep_newlines=*/true));
}

bool on_terminal() {
  return draw_elsewhere != nullptr || isatty(STDERR_FILENO) != 0 ||
         (launched && launcher_on_terminal());
}

void status(const std::string& text) {
  draw_elsewhere != nullptr ? draw_elsewhere(text) : console()->set_status(text);
}

void redirect_status(void (*draw)(const std::string& text)) { draw_elsewhere = draw; }

}  // namespace fastnet::log
