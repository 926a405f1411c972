#include "fastnet/checkpoint/run_lock.h"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "fastnet/core/error.h"
#include "fastnet/core/log.h"

namespace fastnet::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderPrefix = ".writer-";

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name[0] != '\0' ? name.data() : "localhost";
}

// What the lock file says.
struct Holder {
  std::string host;
  int pid = 0;
  int64_t attempt = 0;
  std::string launch;

  explicit Holder(const std::string& path) {
    std::ifstream(path) >> host >> pid >> attempt >> launch;
  }
  bool surely_lives() const { return pid > 0 && host == host_name() && getpgid(pid) >= 0; }
  std::string name() const {
    return pid > 0 ? fmt::format("process {} on {}", pid, host) : "an unknown process";
  }
};

// Any other failure means a file system without locks, which is no reason not to train.
bool try_lock(const File& file) {
  return flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void create_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Error(fmt::format("{}: cannot create it: {}", path, error.message()));
}

void empty(const File& file) {
  std::error_code ignored;  // the text only informs
  fs::resize_file(file.path(), 0, ignored);
}

}  // namespace

RunLock::RunLock(std::string run, const LockClaim& claim)
    : run_(std::move(run)),
      folder_(fmt::format("{}/{}{:08x}", run_, kFolderPrefix, std::random_device()())),
      supervised_(!claim.launch.empty()) {
  try {
    create_folder(run_);
    acquire(claim);
    empty(file_);
    file_.write(fmt::format("{} {} {} {}\n", host_name(), getpid(), claim.attempt, claim.launch));
    fsync(file_.descriptor());  // so that other hosts can read it
    fence_predecessors();
    create_folder(folder_);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; choose another --checkpoint-dir", error.what()));
  }
}

RunLock::~RunLock() {
  // An attempt's number stays, to keep out an earlier one that wakes up late.
  if (!supervised_ && is_directory(folder_)) empty(file_);
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void RunLock::acquire(const LockClaim& claim) {
  constexpr std::chrono::duration<double> kPause(0.2);
  const std::string path = run_ + "/" + kLockFile;
  for (int tries = 0;; ++tries) {
    const Holder holder(path);
    const bool same_launch = supervised_ && holder.launch == claim.launch;
    if (same_launch && holder.attempt > claim.attempt) {
      throw InputError(fmt::format("{}: {} has taken the run over", run_, holder.name()));
    }
    if (same_launch) unlink(path.c_str());  // the old lock is on the old file
    file_ = File(path, File::Mode::append);
    if (try_lock(file_)) return;

    if (holder.surely_lives()) {
      throw InputError(
          fmt::format("{}: is locked by another run, {}; wait for that to end, or choose another "
                      "--checkpoint-dir",
                      run_, holder.name()));
    }
    if (tries * kPause.count() >= claim.patience_seconds ||
        (claim.cancelled && claim.cancelled())) {
      throw InputError(fmt::format(
          "{}: is locked by another run, {}; if that is dead or cut off, delete {} and start "
          "again, after which it cannot write here",
          run_, holder.name(), path));
    }
    if (tries == 0) {
      log::warn(
          "{}: is locked by {}; waiting up to {} s in case it is dead, or until {} is deleted",
          run_, holder.name(), claim.patience_seconds, path);
    }
    std::this_thread::sleep_for(kPause);
  }
}

void RunLock::fence_predecessors() const {
  std::vector<std::string> folders;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(run_, error)) {
    if (entry.path().filename().string().starts_with(kFolderPrefix))
      folders.push_back(entry.path());
  }
  for (const std::string& folder : folders) {
    // Renaming takes effect at once, however busy its owner is in there.
    const std::string doomed = folder + "-fenced";
    fs::rename(folder, doomed, error);
    if (is_directory(folder)) throw Error(folder + ": cannot rename it: " + error.message());
    fs::remove_all(doomed, error);
  }
}

void RunLock::check() const {
  if (is_directory(folder_)) return;
  throw Error(run_ +
              ": another process has taken the run over, or the directory is gone, so "
              "this process writes no more");
}

}  // namespace fastnet::checkpoint
