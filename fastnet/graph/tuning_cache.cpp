#include "fastnet/graph/tuning_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "fastnet/core/random.h"

namespace fastnet {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

uint64_t checksum(const std::string& problem, const TuningChoice& choice) {
  return mix(mix(choice.index, problem), choice.name);
}

}  // namespace

TuningCache::Turn::Turn(const std::string& lock_path, const std::string& subject, bool wait)
    : descriptor_(::open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644)) {
  // Each subject locks one byte of the file, which stays empty.
  struct flock byte {};
  byte.l_type = F_WRLCK;
  byte.l_start = static_cast<off_t>(mix(0, subject) >> 2);
  byte.l_len = 1;
  // The wait is bounded, so that a frozen process cannot hold up every later run.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(wait ? 30 : 0);
  while (descriptor_ >= 0) {
    taken_ = ::fcntl(descriptor_, F_OFD_SETLK, &byte) != 0 && (errno == EAGAIN || errno == EACCES);
    if (!taken_ || std::chrono::steady_clock::now() >= deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TuningCache::Turn::~Turn() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::string TuningCache::default_directory() {
  if (std::string own = variable("FASTNET_CACHE_DIR"); !own.empty()) return own;
  if (const std::string xdg = variable("XDG_CACHE_HOME"); !xdg.empty()) return xdg + "/fastnet";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/fastnet";
}

TuningCache::TuningCache(std::string problem, std::string directory)
    : problem_(std::move(problem)), directory_(std::move(directory)) {
  std::error_code ignored;
  std::filesystem::create_directories(directory_, ignored);
}

std::optional<TuningChoice> TuningCache::find() const {
  std::ifstream file(path());
  std::string problem;
  TuningChoice choice;
  uint64_t sum = 0;
  std::getline(std::getline(file, problem), choice.name) >> choice.index >> sum;
  if (!file || problem != problem_ || sum != checksum(problem_, choice)) return std::nullopt;
  return choice;
}

void TuningCache::store(const TuningChoice& choice) const {
  std::ofstream(path()) << fmt::format("{}\n{}\n{} {}\n", problem_, choice.name, choice.index,
                                       checksum(problem_, choice));
}

std::string TuningCache::lock_path() const {
  // One lock for each host, since a home directory may serve a whole cluster.
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return directory_.empty() ? "" : fmt::format("{}/{}.lock", directory_, host.data());
}

std::string TuningCache::path() const {
  return directory_.empty() ? "" : fmt::format("{}/{:016x}.choice", directory_, mix(0, problem_));
}

}  // namespace fastnet
