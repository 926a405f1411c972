#include "fastnet/checkpoint/run_directory.h"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/error.h"

namespace fastnet::checkpoint {
namespace {

namespace fs = std::filesystem;

// Suffixes of folders that are not checkpoints, and so are never read or counted.
constexpr const char* kPartial = ".partial";    // being written, or being deleted
constexpr const char* kReplaced = ".replaced";  // making way for a new save of the same step
constexpr const char* kDamaged = ".damaged";    // kept for its owner to look at
constexpr const char* kCopied = ".copied";      // a folder that was in the place of `latest`

constexpr const char* kLockFile = "/.lock";
constexpr const char* kMetricsFile = "/metrics.jsonl";
constexpr uint64_t kMaxMetricsBytes = uint64_t{16} << 30;

void check(const std::error_code& error, const std::string& path, const char* action) {
  if (error) throw Error(fmt::format("{}: cannot {}: {}", path, action, error.message()));
}

// What cannot be deleted now is tried again by the next run.
void remove_quietly(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

// The kernel drops the lock when its process dies, so none is ever stale.
File lock_directory(const std::string& path) {
  refuse_one_checkpoint(path);
  File lock;
  try {
    std::error_code error;
    fs::create_directories(path, error);
    check(error, path, "create it");
    lock = File(path + kLockFile, File::Mode::append);
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; choose another --checkpoint-dir", error.what()));
  }
  // Any other failure means a file system without locks, which is no reason not to train.
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(path +
                     ": is locked by another run; wait for that to end, or choose another "
                     "--checkpoint-dir");
  }
  return lock;
}

void point_latest(const std::string& run, const std::string& name) {
  const std::string link = run + "/latest";
  remove_quietly(link + kPartial);
  // The link is for people, and fastnet does not read it, so a file system may do without.
  if (symlink(name.c_str(), (link + kPartial).c_str()) != 0) return;
  std::error_code error;
  // `scp -r` and its kin turn the link into a folder, which would go on showing old weights.
  if (fs::is_directory(fs::symlink_status(link, error))) {
    remove_quietly(link + kCopied);
    fs::rename(link, link + kCopied, error);
  }
  fs::rename(link + kPartial, link, error);
}

// Undoes a save that was cut short.
void recover(const std::string& run) {
  for (const DirectoryEntry& entry : list_directory(run)) {
    const fs::path path = fs::path(run) / entry.name;
    if (!entry.name.starts_with("step-")) continue;
    if (path.extension() == kPartial) remove_quietly(path);
    if (path.extension() != kReplaced) continue;
    const std::string original = fs::path(path).replace_extension();
    if (is_directory(original)) {
      remove_quietly(path);
    } else {
      rename_path(path, original);
    }
  }
}

void commit_step(const std::string& folder, const Checkpoint& checkpoint) {
  const std::string aside = folder + kPartial;
  std::error_code error;
  fs::create_directory(aside, error);
  check(error, aside, "create it");
  write_step(aside, checkpoint);
  if (is_directory(folder)) rename_path(folder, folder + kReplaced);
  rename_path(aside, folder);
  sync_directory(parent_directory(folder));
}

// The step of a line that append_metrics() wrote. Quotes within texts are escaped, so only a key
// can match.
int64_t step_of(std::string_view line) {
  int64_t step = 0;
  for (const std::string_view key : {"{\"step\":", ",\"step\":"}) {
    const size_t at = line.find(key);
    if (at != std::string_view::npos)
      std::from_chars(&line[at] + key.size(), line.data() + line.size(), step);
  }
  return step;
}

}  // namespace

void refuse_one_checkpoint(const std::string& path) {
  if (!is_file(path + "/" + kManifestFile) || !list_steps(path).empty()) return;
  throw InputError(path + ": is one checkpoint; name the run directory that holds it");
}

bool was_ever_run(const std::string& path) {
  return is_directory(path) && (is_file(path + kLockFile) || !list_steps(path).empty());
}

RunDirectory::RunDirectory(std::string path, int keep)
    : path_(std::move(path)), keep_(keep), lock_(lock_directory(path_)) {
  recover(path_);
  rewind_metrics(INT64_MAX);  // a kill may have left half a line
}

RunDirectory::~RunDirectory() {
  if (saving_.valid()) saving_.wait();
}

std::optional<Loaded> RunDirectory::resume() {
  const std::vector<std::string> names = list_steps(path_);
  if (names.empty()) {
    if (fs::is_symlink(path_ + "/latest")) {
      throw InputError(path_ +
                       ": is a run whose checkpoints are gone; name a run directory that has "
                       "them, or an empty one to start afresh");
    }
    if (is_file(path_ + "/latest/" + kManifestFile)) {
      const std::string name = step_name(read_step(path_ + "/latest").step);
      throw InputError(fmt::format(
          "{}/latest: is the only checkpoint; to resume it, rename it to {}", path_, name));
    }
    return {};
  }
  Loaded loaded = load(path_);
  // Left in place, damaged ones would count as the newest and have sound ones pruned.
  for (size_t i = 0; i < loaded.warnings.size(); ++i) {
    const std::string folder = path_ + "/" + names[i];
    remove_quietly(folder + kDamaged);
    rename_path(folder, folder + kDamaged);
    loaded.warnings[i] += "; it is set aside as " + names[i] + kDamaged;
  }
  point_latest(path_, names[loaded.warnings.size()]);
  return loaded;
}

void RunDirectory::save(const Checkpoint& checkpoint) {
  wait();
  write(checkpoint);
}

void RunDirectory::save_in_background(std::function<Checkpoint()> snapshot) {
  wait();
  saving_ = std::async(std::launch::async, [this, take = std::move(snapshot)] { write(take()); });
}

bool RunDirectory::saving() {
  if (!saving_.valid()) return false;
  if (saving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return true;
  wait();
  return false;
}

void RunDirectory::wait() {
  if (saving_.valid()) saving_.get();
}

void RunDirectory::write(const Checkpoint& checkpoint) const {
  const std::string name = step_name(checkpoint.step);
  try {
    commit_step(path_ + "/" + name, checkpoint);
  } catch (const Error& error) {
    recover(path_);
    throw Error(fmt::format("step {} was not saved, and earlier checkpoints are kept: {}",
                            checkpoint.step, error.what()));
  }
  point_latest(path_, name);
  prune();
  recover(path_);
}

// Only renames, so that a kill cannot leave half a checkpoint. recover() deletes.
void RunDirectory::prune() const {
  const std::vector<std::string> names = list_steps(path_);
  if (keep_ <= 0 || std::ssize(names) <= keep_) return;
  std::vector<std::optional<double>> accuracies;
  accuracies.reserve(names.size());
  for (const std::string& name : names)
    accuracies.push_back(read_test_accuracy(path_ + "/" + name));
  const auto best = std::ranges::max_element(accuracies) - accuracies.begin();
  for (int i = keep_; i < std::ssize(names); ++i) {
    const std::string folder = path_ + "/" + names[i];
    std::error_code ignored;  // the next save tries again
    if (i != best) fs::rename(folder, folder + kPartial, ignored);
  }
}

void RunDirectory::write_outcome(const Record& outcome) {
  replace_file(path_ + "/outcome.json", outcome.json() + "\n");
}

void RunDirectory::append_metrics(const Record& report) {
  File(path_ + kMetricsFile, File::Mode::append).write(report.json() + "\n");
}

void RunDirectory::rewind_metrics(int64_t step) {
  const std::string path = path_ + kMetricsFile;
  if (!is_file(path)) return;
  const std::string text = read_file(path, kMaxMetricsBytes);
  size_t kept = 0;
  for (size_t end = 0; (end = text.find('\n', kept)) != std::string::npos; kept = end + 1) {
    if (step_of(std::string_view(text).substr(kept, end - kept)) > step) break;
  }
  std::error_code error;
  if (kept < text.size()) fs::resize_file(path, kept, error);
  check(error, path, "shorten it");
}

}  // namespace fastnet::checkpoint
