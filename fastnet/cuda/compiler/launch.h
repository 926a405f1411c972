#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet::cuda {

struct LibraryCall;

// What changes from step to step. It lives in device memory, with the samples behind it.
struct StepInput {
  BatchInfo batch;
  StepReport* report = nullptr;  // pinned host memory
};

// What a launch is told when its turn comes.
struct Context {
  std::span<void* const> addresses;  // by tensor
  cudaStream_t stream = nullptr;
  const StepInput* input = nullptr;
  const Sample* samples = nullptr;
  const Batch* batch = nullptr;  // on the host; for launches with `reads_pixels` only

  // Null for an empty Value.
  template <class T = void>
  T* at(Value value) const {
    return value ? static_cast<T*>(addresses[value.id]) : nullptr;
  }
};

// The stream that a launch goes to. Nothing waits for the side lanes until the step's end.
enum class Lane {
  main,
  weights,  // weight gradients
  chores,   // small sums that only the step's report and the update need
  signals,  // the events that say a bucket is ready
};
inline constexpr int kLanes = 4;

// One or a few kernels. The order between lanes is worked out from `reads` and `writes`.
struct Launch {
  std::string name;
  Lane lane = Lane::main;
  std::vector<Value> reads;
  std::vector<Value> writes;
  std::function<void(const Context&)> run;
  double flops = 0;
  // Pixels and targets move from batch to batch, so such a launch runs ahead of the captured step.
  bool reads_pixels = false;
  // If set, autotune() has yet to choose the kernel that `run` calls.
  std::shared_ptr<const LibraryCall> call;
};

}  // namespace fastnet::cuda
