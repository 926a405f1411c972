#pragma once

// What a run does with --ema, the moving average of its weights and statistics that the optimizer
// keeps: tests use it, and a checkpoint's weights are it, so that every later use gets it too.

#include <memory>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/strategy/parameters.h"

namespace fastnet::training {

// If the checkpoint's state has an average, that becomes its weights, and the weights that
// training goes on from become its state's "raw." tensors.
void put_average_first(checkpoint::Checkpoint& checkpoint);
// The reverse, for resuming.
void put_raw_weights_first(checkpoint::Checkpoint& checkpoint);

// The average as a working copy on rank 0's device.
class AveragedWeights {
 public:
  // The optimizer must keep one.
  AveragedWeights(const JobSpec& spec, Parameters& parameters, Backend& backend,
                  Precision precision);

  const void* working_copy() const { return working_copy_.data(); }
  // No update may be pending outside the main queue.
  void refresh();

 private:
  Parameters& parameters_;
  Device& device_;
  size_t part_;
  std::unique_ptr<Updater> publisher_;
  Buffer working_copy_;
  Buffer joined_;  // if there are shard servers
};

}  // namespace fastnet::training
