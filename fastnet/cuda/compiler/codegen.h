#pragma once

// Writes CUDA C++ for a FusedLoop, with every size baked in. It needs no GPU.

#include <string>
#include <vector>

#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {

inline constexpr const char* kGeneratedName = "fastnet_loop";

// Its arguments are the addresses of its inputs, of its outputs, and of BatchInfo::count.
struct GeneratedKernel {
  std::string source;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  unsigned blocks = 0;
  unsigned threads = 0;
};

// The kernel for a task that is_loop(), and a second if it leaves partial sums to be added up.
// The tensors between the two are added to `program`.
std::vector<GeneratedKernel> generate(Program& program, const Task& task, DType compute,
                                      int multiprocessors);

}  // namespace fastnet::cuda
