#pragma once

#include <memory>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/train/stepper.h"

namespace fastnet {

// The buffers of a rank that both computes gradients and holds all of the weights.
struct Replica {
  // The optimizer has its weights in place.
  Replica(const Plan& plan, Backend& backend, CompileOptions compile, optim::Optimizer& optimizer,
          int bucket_count, int threads);

  // Lacks only the gradient's norm.
  Update begin_update(optim::Optimizer& optimizer, int64_t step) const;

  std::vector<Bucket> buckets;
  Buffer gradient;
  Buffer working_copy;  // empty in fp32, where the weights themselves serve
  void* working;
  std::unique_ptr<Stepper> stepper;
};

}  // namespace fastnet
