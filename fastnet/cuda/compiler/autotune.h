#pragma once

// Chooses among a library's kernels for one problem.

#include <optional>
#include <span>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

// A library call's tensors. `bias` is null unless the task has one.
struct Operands {
  void* a;
  void* b;
  void* bias;
  void* out;
  void* workspace;
};

struct Algorithm {
  std::string name;
  size_t workspace_bytes = 0;
  std::function<void(const Operands&, cudaStream_t)> run;
};

// Builds an algorithm, which can be slow, or finds that it does not suit.
using Candidate = std::function<std::optional<Algorithm>()>;

// What a convolution or matrix product does to its result.
enum class Epilogue { none, bias, bias_relu };

struct LibraryCall {
  std::string problem;  // says everything that the best choice depends on, but the GPU
  // The candidates with a given epilogue, those that the library thinks best first.
  std::function<std::vector<Candidate>(Epilogue)> candidates;
  Value a;
  Value b;
  Value out;
};

// Adds the launch for `task`, whose first op is `call` and whose others are its epilogue. It gets
// the fastest candidate by timing, or the first when deterministic.
void add_library_call(Lowering& lowering, const Task& task, const LibraryCall& call);

inline constexpr size_t kMostWorkspaceBytes = size_t{64} << 20;

}  // namespace fastnet::cuda
