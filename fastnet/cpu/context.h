#pragma once

// What kernels are built against. Every address in it is fixed before the first is built, but for
// the workspace's, which is fixed before the first is run.

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/cpu/norm_fusion.h"
#include "fastnet/graph/graph.h"
#include "fastnet/graph/passes/fusion.h"

namespace fastnet::cpu {

// The executor's own copy of the latest batch.
struct LoadedBatch {
  BatchInfo info;
  Shape stored;
  std::vector<Sample> samples;                // one per row
  std::vector<uint8_t> pixels;                // row n's image is the nth
  std::map<int, std::vector<float>> targets;  // the output of each op::Target, by its id
};

struct Context {
  Program program;
  Passes passes;
  Normalization normalization;
  LoadedBatch batch;
  std::vector<void*> addresses;  // by tensor; null for one that never leaves its task
  size_t workspace_bytes = 0;    // the most that any task has asked for
  Buffer workspace;
  NormPlans norms;

  Shape shape(Value value) const { return program[value].shape; }
  float* floats(Value value) const { return static_cast<float*>(addresses[value.id]); }
};

// Runs one task.
using Job = std::function<void()>;

// Divides the workspace among the temporary arrays of one task.
class WorkspacePlan {
 public:
  struct Array {
    const Buffer* workspace = nullptr;
    size_t offset = 0;
    size_t part_bytes = 0;

    float* data(int part = 0) const {
      return reinterpret_cast<float*>(workspace->data() + offset + part * part_bytes);
    }
  };

  explicit WorkspacePlan(Context& context) : context_(context) {}

  // Room for `floats` in each of `parts` parts, no two of which share a cache line.
  Array take(size_t floats, int parts = 1) {
    const Array array{&context_.workspace, used_, round_up<size_t>(floats * sizeof(float), 64)};
    used_ += array.part_bytes * parts;
    context_.workspace_bytes = std::max(context_.workspace_bytes, used_);
    return array;
  }

 private:
  Context& context_;
  size_t used_ = 0;
};

}  // namespace fastnet::cpu
