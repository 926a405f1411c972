#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fastnet/strategy/strategy.h"

namespace fastnet {

struct BenchOptions {
  int classes = -1;    // of the random labels
  double seconds = 2;  // to measure for, at least
  int rounds = 5;
  bool profile = false;
};

struct BenchResult {
  double ms_per_step = 0;  // the median of the rounds
  std::vector<double> rounds_ms;
  double images_per_second = 0;
  int64_t steps = 0;
  int64_t rejected_updates = 0;
  double staleness = 0;
  double first_step_seconds = 0;     // from the start of the process
  int64_t peak_device_bytes = 0;     // of the rank that takes most
  int64_t total_device_bytes = 0;    // of all ranks
  double master_bytes_per_step = 0;  // of the busiest, in both directions
  double upload_bytes_per_step = 0;  // from a worker to all masters
  training::StrategyStats loop;
  int workers = 1;
  std::string device;
  std::string precision;
  std::string rule;
  std::string libraries;
  std::vector<TaskProfile> profile;
  std::string left_out;  // work that `train` would do, and that noise is spared
  double steps_per_update = 1;
};

// Times the training loop, on noise unless `options.data` is set. Only rank 0 gets a result.
std::optional<BenchResult> bench(const TrainOptions& options, const BenchOptions& bench_options);

}  // namespace fastnet
