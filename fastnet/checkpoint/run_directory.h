#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <optional>
#include <string>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/checkpoint/run_lock.h"
#include "fastnet/core/file.h"

namespace fastnet::checkpoint {

// Throws an InputError if `path`, given as a run directory, is a checkpoint in one.
void refuse_one_checkpoint(const std::string& path);
// Whether `path` has been a run's directory. Unlike opening one, asking writes nothing.
bool was_ever_run(const std::string& path);

// The directory of a run, held by the one process that writes to it. A kill at any moment
// leaves it fit to resume. One thread uses it.
class RunDirectory {
 public:
  // Creates and locks it. Throws an InputError if it cannot be written or another run holds it.
  // The newest `keep` checkpoints stay, and the best; 0 keeps all.
  RunDirectory(std::string path, int keep, const LockClaim& claim = {});
  ~RunDirectory();  // waits for a save in progress, but only wait() reports its failure
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  const std::string& path() const { return path_; }
  void set_keep(int keep) { keep_ = keep; }  // not while a save is in progress

  // Pruning also spares the newest checkpoint up to this step, since later ones may have diverged.
  void set_sound_step(int64_t step) { sound_step_ = step; }
  // Sets the checkpoints after that one aside, and returns its step. If there is none it changes
  // nothing.
  std::optional<int64_t> return_to_sound_step();

  // The newest sound checkpoint, or nothing if none was ever saved. If all are damaged it
  // throws an InputError, so that a run never starts afresh unnoticed.
  std::optional<Loaded> resume();

  // Writes aside, syncs, renames and then prunes. One of the same step is replaced. Throws an
  // Error with path and cause, also for values that are not finite; older checkpoints then stay.
  void save(const Checkpoint& checkpoint);
  // The same on another thread, after wait(). `snapshot` runs there too, so it is the place to
  // wait for a copy from the device and to call append_params(). What it reads must stay
  // untouched until wait() has returned or saving() is false.
  void save_in_background(std::function<Checkpoint()> snapshot,
                          std::function<void()> on_saved = {});
  bool saving();  // does not block; throws if the save in the background has failed
  void wait();    // blocks until no save is in progress; throws likewise

  void write_outcome(const Record& outcome);  // replaces outcome.json in one piece
  void append_metrics(const Record& report);  // adds a line to metrics.jsonl
  // Drops the lines whose "step" is past `step`: a resumed run takes those steps again.
  void rewind_metrics(int64_t step);

 private:
  void write(const Checkpoint& checkpoint) const;
  void prune() const;
  void point_latest(const std::string& name) const;  // and `best`
  void point_link(const char* link, const std::string& name) const;
  void set_aside(const std::string& name, const char* suffix) const;
  void discard(const std::string& name) const;

  std::string path_;
  int keep_;
  RunLock lock_;
  std::atomic<int64_t> sound_step_ = INT64_MAX;
  std::future<void> saving_;
};

}  // namespace fastnet::checkpoint
