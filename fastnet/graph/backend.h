#pragma once

// What the training loops ask of a back end.

#include <memory>
#include <string>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/device.h"
#include "fastnet/graph/graph.h"
#include "fastnet/graph/update.h"

namespace fastnet {

struct CompileOptions {
  Precision precision = Precision::fp32;
  bool deterministic = false;  // kernels are chosen by a fixed rule and sum in a fixed order
  Passes passes;
  Normalization normalization;
  std::vector<Bucket> buckets;  // empty means one
  // Device memory of ParamLayout::bytes(), which must outlive the executor.
  const void* weights = nullptr;  // the working copy
  void* gradient = nullptr;       // training only; zeroed here, and gaps and frozen slices stay so
  // The memory traffic that Passes::fold_norm must save on a layer to pay for its small kernels.
  int64_t least_fold_saving_bytes = int64_t{96} << 20;
};

struct TaskProfile {
  std::string name;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;  // its inputs read once and its outputs written once
};

// Runs one Program on its device's main queue. A step is load(), then run(b) for every bucket in
// order, then sooner or later collect(). A step allocates no device memory.
class Executor {
 public:
  static constexpr int kMaxStepsInFlight = 4;  // loaded but not yet collected

  virtual ~Executor() = default;

  // Copies the samples at once. The pixels are free once the main queue has passed this point.
  virtual void load(const Batch& batch) = 0;
  // Queues the part of the step that needs no weights beyond `bucket`. Only the last part writes
  // to the gradient.
  virtual void run(int bucket) = 0;
  // Ready once the latest step has written this bucket of the gradient and reads its weights no
  // more. The last bucket is usually the first to be ready.
  virtual Event& gradient_ready(int bucket) = 0;
  // Where the step leaves StepReport::squared_norm on the device, for an update queued behind it.
  virtual const float* squared_norm() const = 0;

  virtual bool can_collect() = 0;    // whether collect() would return at once
  virtual StepReport collect() = 0;  // of the oldest step in flight; blocks until it has ended

  // One of Program::outputs after the latest step: every row, channel last. Blocks.
  virtual std::vector<float> read(Value output) = 0;
  // Where one of Program::outputs lies in device memory, from the end of a step to the next load().
  virtual const void* address(Value output) const = 0;
  // Times each task alone, on the batch last loaded. No step may be in flight. Blocks.
  virtual std::vector<TaskProfile> profile() = 0;
};

class Updater {
 public:
  virtual ~Updater() = default;
  // Queues the update of one bucket, with its norm constraints and the merging of its state.
  virtual void apply(const Update& update, Bucket bucket, Queue& queue) = 0;
  // Queues the making of a working copy from the master's weights.
  virtual void publish(const float* weights, void* working, Queue& queue) = 0;
  // Queues out = x + y, with their scales. `out` is a flat buffer of `type`, and may be x or y.
  virtual void combine(void* out, DType type, op::Term x, op::Term y, Queue& queue);
  // Queues the sum of the squares of an fp32 buffer's trained parameters, in a fixed order.
  virtual void squared_norm(const float* x, float* out, Queue& queue);
};

// It must outlive all that it makes.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device& device() = 0;
  virtual bool supports(Precision precision) const = 0;
  virtual std::string libraries() const = 0;  // "cuDNN 9.14.0, cuBLASLt 13.1.0"

  // Does all the choosing, tuning and allocating. Blocks.
  virtual std::unique_ptr<Executor> compile(const Program& program,
                                            const CompileOptions& options) = 0;
  virtual std::unique_ptr<Updater> make_updater(const ParamLayout& params, Precision precision) = 0;
};

}  // namespace fastnet
