#pragma once

#include <atomic>
#include <memory>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/strategy/parameters.h"
#include "fastnet/train/progress.h"

namespace fastnet::training {

// Saves a run while it goes on. The main queue copies the optimizer's buffers to pinned memory,
// between two updates and so all of one step, and another thread does the rest.
class Checkpointer {
 public:
  Checkpointer(const JobSpec& spec, Parameters& parameters, Device& device,
               checkpoint::RunDirectory& directory);
  ~Checkpointer();  // waits for the thread, which reads the snapshot
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

  // No save may be in progress, and no update may be pending outside the main queue.
  // `held_since` is when training stopped for this, by dist::now_seconds().
  void start(const Progress& progress, double held_since);
  // Logs a save when it has ended, and throws if it has failed. Does not block.
  bool busy();

 private:
  checkpoint::Checkpoint assemble(const Progress& progress) const;

  const JobSpec& spec_;
  Parameters& parameters_;
  Queue& queue_;
  checkpoint::RunDirectory& directory_;
  std::vector<Buffer> snapshot_;  // one for each of the optimizer's parts
  RemoteShards::Parts other_shards_;
  std::unique_ptr<Event> copied_;
  int64_t saving_step_ = -1;
  double started_at_ = 0;
  std::atomic<double> held_seconds_ = 0;
};

}  // namespace fastnet::training
