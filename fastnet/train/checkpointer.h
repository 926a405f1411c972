#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/strategy/parameters.h"
#include "fastnet/train/progress.h"

namespace fastnet::training {

// Saves a run while it goes on. The main queue copies the optimizer's buffers to pinned memory,
// between two updates and so all of one step, and another thread does the rest.
//
// Training does not wait for a slow disk. A snapshot waits its turn instead, and if there is no
// room for another, the oldest that is waiting gives way: it would soon be pruned anyway.
class Checkpointer {
 public:
  Checkpointer(const JobSpec& spec, Parameters& parameters, Device& device,
               checkpoint::RunDirectory& directory);
  ~Checkpointer();  // waits for the thread, which reads a snapshot
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

  // The best so far gives way only to a better one.
  bool can_start(bool is_best);
  // No update may be pending outside the main queue. `held_since` is when training stopped for
  // this, by dist::now_seconds(). The other thread calls `on_saved`.
  void start(const Progress& progress, double held_since, std::function<void()> on_saved = {});
  // Logs a save when it has ended, throws if it has failed, and begins the next. Does not block.
  bool busy();
  void drop_waiting() { free_.splice(free_.end(), waiting_); }

  // A checkpoint of the run with no tensors yet.
  checkpoint::Checkpoint describe(const Progress& progress) const;

 private:
  struct Snapshot {
    std::vector<Buffer> parts;  // one for each of the optimizer's
    RemoteShards::Parts other_shards;
    std::unique_ptr<Event> copied;
    Progress progress;
    double taken_at = 0;
    double host_seconds = 0;  // for which taking it held up training
    std::function<void()> on_saved;
  };
  using Snapshots = std::list<Snapshot>;

  Snapshots::iterator least_wanted();
  void write_next();
  checkpoint::Checkpoint assemble(const Snapshot& snapshot) const;

  const JobSpec& spec_;
  Parameters& parameters_;
  Queue& queue_;
  checkpoint::RunDirectory& directory_;
  Snapshots free_;
  Snapshots waiting_;  // oldest first
  Snapshots in_use_;   // the one that the thread reads, until it is assembled
  std::atomic<bool> assembled_ = false;
  int64_t saving_step_ = -1;
  double started_at_ = 0;
  std::atomic<double> held_seconds_ = 0;
};

}  // namespace fastnet::training
