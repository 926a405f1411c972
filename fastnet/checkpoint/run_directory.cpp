#include "fastnet/checkpoint/run_directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/outcome.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/error.h"

namespace fastnet::checkpoint {
namespace {

namespace fs = std::filesystem;

// Suffixes of folders that are not checkpoints, and so are never read or counted.
constexpr const char* kPartial = ".partial";    // half written or half deleted
constexpr const char* kReplaced = ".replaced";  // making way for a new save of the same step
constexpr const char* kDamaged = ".damaged";    // kept for its owner to look at
constexpr const char* kDiverged = ".diverged";  // likewise
constexpr const char* kCopied = ".copied";      // a folder that was in the place of a link

constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr uint64_t kMaxMetricsBytes = uint64_t{16} << 30;

void check(const std::error_code& error, const std::string& path, const char* action) {
  if (error) throw Error(fmt::format("{}: cannot {}: {}", path, action, error.message()));
}

// What cannot be deleted now is tried again by the next run.
void remove_quietly(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

const std::string& as_run_directory(const std::string& path) {
  refuse_one_checkpoint(path);
  return path;
}

// Needs no free space, as long as the text fits the file's last block. A kill may tear it.
bool overwrite(const std::string& path, const std::string& text) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool written = pwrite(descriptor, text.data(), text.size(), 0) == std::ssize(text) &&
                       ftruncate(descriptor, std::ssize(text)) == 0;
  return close(descriptor) == 0 && written;
}

// Of names that are newest first.
auto newest_up_to(const std::vector<std::string>& names, int64_t step) {
  return std::ranges::find_if(
      names, [step](const std::string& name) { return parse_step_name(name) <= step; });
}

// The best of the checkpoints, of which `newest` has just been written or resumed; the newer of two
// equals, as in pruning. Empty if none was tested. Only a link that is of no help makes it read
// all.
std::string find_best(const std::string& run, const std::string& newest) {
  std::error_code no_link;
  const std::string linked = fs::read_symlink(run + "/best", no_link);
  const std::optional<double> score = read_test_accuracy(run + "/" + newest);
  if (no_link && !score) return "";
  if (!no_link && linked != newest) {
    if (const auto held = read_test_accuracy(run + "/best")) return score >= held ? newest : linked;
  }
  std::string best;
  std::optional<double> best_score;
  for (const std::string& name : list_steps(run)) {
    const std::optional<double> other = read_test_accuracy(run + "/" + name);
    if (other <= best_score) continue;
    best = name;
    best_score = other;
  }
  return best;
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
  return is_directory(path) && (is_file(path + "/" + kLockFile) || !list_steps(path).empty());
}

RunDirectory::RunDirectory(std::string path, int keep, const LockClaim& claim)
    : path_(std::move(path)), keep_(keep), lock_(as_run_directory(path_), claim) {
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
    set_aside(names[i], kDamaged);
    loaded.warnings[i] += "; it is set aside as " + names[i] + kDamaged;
  }
  point_latest(names[loaded.warnings.size()]);
  return loaded;
}

std::optional<int64_t> RunDirectory::return_to_sound_step() {
  const std::vector<std::string> names = list_steps(path_);
  const auto sound = newest_up_to(names, sound_step_);
  if (sound == names.end()) return std::nullopt;
  for (auto name = names.begin(); name != sound; ++name) set_aside(*name, kDiverged);
  point_latest(*sound);
  return parse_step_name(*sound);
}

void RunDirectory::save(const Checkpoint& checkpoint) {
  wait();
  write(checkpoint);
}

void RunDirectory::save_in_background(std::function<Checkpoint()> snapshot,
                                      std::function<void()> on_saved) {
  wait();
  saving_ = std::async(std::launch::async,
                       [this, take = std::move(snapshot), then = std::move(on_saved)] {
                         write(take());
                         if (then) then();
                       });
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
  const std::string staged = lock_.staged(name + kPartial);
  try {
    std::error_code error;
    fs::create_directory(staged, error);
    check(error, staged, "create it");
    write_step(staged, checkpoint);
    if (is_directory(path_ + "/" + name)) set_aside(name, kReplaced);
    rename_path(staged, path_ + "/" + name);
    sync_directory(path_);
  } catch (const Diverged&) {
    remove_quietly(staged);
    throw;
  } catch (const Error& error) {
    lock_.check();
    remove_quietly(staged);
    recover(path_);
    throw Error(fmt::format("step {} was not saved, and earlier checkpoints are kept: {}",
                            checkpoint.step, error.what()));
  }
  point_latest(name);
  discard(name + kReplaced);
  prune();
}

void RunDirectory::prune() const {
  if (keep_ <= 0) return;
  const std::vector<std::string> names = list_steps(path_);
  if (std::ssize(names) <= keep_) return;
  std::vector<std::optional<double>> accuracies;
  accuracies.reserve(names.size());
  try {
    for (const std::string& name : names)
      accuracies.push_back(read_test_accuracy(path_ + "/" + name));
  } catch (const UnreadableFile&) {
    return;  // it may be the best; the next save tries again
  }
  const auto best = std::ranges::max_element(accuracies) - accuracies.begin();
  const auto sound = newest_up_to(names, sound_step_) - names.begin();
  for (int i = keep_; i < std::ssize(names); ++i) {
    if (i != best && i != sound) discard(names[i]);
  }
}

void RunDirectory::point_latest(const std::string& name) const {
  point_link("latest", name);
  std::error_code error;
  if (!fs::is_symlink(path_ + "/latest", error)) return;
  try {
    const std::string best = find_best(path_, name);
    if (!best.empty()) return point_link("best", best);
    if (fs::is_symlink(path_ + "/best", error)) fs::remove(path_ + "/best", error);
  } catch (const UnreadableFile&) {
    fs::remove(path_ + "/best", error);  // so that a later save looks at them all
  }
}

void RunDirectory::point_link(const char* link, const std::string& name) const {
  const std::string staged = lock_.staged(link);
  remove_quietly(staged);
  // The link is for people, and fastnet does not read it, so a file system may do without.
  if (symlink(name.c_str(), staged.c_str()) != 0) return;
  std::error_code error;
  // `scp -r` and its kin turn the link into a folder, which would go on showing old weights.
  if (fs::is_directory(fs::symlink_status(path_ + "/" + link, error))) set_aside(link, kCopied);
  fs::rename(staged, path_ + "/" + link, error);
}

void RunDirectory::set_aside(const std::string& name, const char* suffix) const {
  discard(name + suffix);
  rename_path(lock_.fenced(name), path_ + "/" + name + suffix);
}

// Renames first, so that a kill cannot leave half a checkpoint. If it fails, a later save or run
// tries again.
void RunDirectory::discard(const std::string& name) const {
  std::error_code error;
  fs::rename(path_ + "/" + name, lock_.staged(name), error);
  if (!error) remove_quietly(lock_.staged(name));
}

void RunDirectory::write_outcome(const Record& outcome) {
  const std::string text = outcome.json() + "\n";
  try {
    File file(lock_.staged(kOutcomeFile), File::Mode::replace);
    file.write(text);
    file.commit();
    rename_path(file.path(), path_ + "/" + kOutcomeFile);
    sync_directory(path_);
  } catch (const Error&) {
    lock_.check();
    if (!overwrite(lock_.fenced(kOutcomeFile), text)) throw;  // a full disk must be told of too
  }
}

void RunDirectory::append_metrics(const Record& report) {
  lock_.check();
  File(lock_.fenced(kMetricsFile), File::Mode::append).write(report.json() + "\n");
}

void RunDirectory::rewind_metrics(int64_t step) {
  const std::string path = lock_.fenced(kMetricsFile);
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
