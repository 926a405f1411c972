#pragma once

// Predicts a network's throughput on clusters that we cannot try.

#include <string>
#include <vector>

#include "fastnet/dist/scaling.h"
#include "fastnet/net/network.h"

namespace fastnet::training {

struct ScalingOptions {
  int batch_size = 128;
  Precision precision = Precision::bf16;
  bool factors = true;
  dist::StepCosts costs;
  std::vector<int> gpu_counts = {2, 4, 8, 16, 32, 64, 128, 256};
};

// One way to use a number of GPUs.
struct ScalingPrediction {
  static constexpr int kPerNode = -1;  // a value of `masters`

  int gpus = 0;
  int masters = 0;  // 0 means synchronous training
  double images_per_second = 0;

  std::string flags() const;  // "--masters 4" or "--mode sync"
};

// For each GPU count: synchronous training, then 1, 2, 4, ... masters, up to half of the GPUs, and
// then a master on each node.
std::vector<ScalingPrediction> predict_scaling(const Network& network,
                                               const ScalingOptions& options);

}  // namespace fastnet::training
