#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::training {

// Whole gradients, added in fp32 on the main queue before they travel: a worker's under
// --accumulate, or a node's. Each counts by its samples.
class GradientSum {
 public:
  GradientSum(Backend& backend, const ParamLayout& params, Precision precision);

  void add(const void* gradient, int64_t samples);
  // Each writes to a buffer of the compute type, and starts the sum afresh.
  void take(void* out, float scale = 1);
  float take_mean(void* out, int64_t samples);  // blocks, and returns the mean's squared norm

 private:
  Queue& queue_;
  DType type_;
  std::unique_ptr<Updater> updater_;
  Buffer sum_;
  Buffer norm_;
};

}  // namespace fastnet::training
