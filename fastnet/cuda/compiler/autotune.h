#pragma once

// Chooses among the kernels that cuDNN, cuBLASLt and we ourselves have for each problem.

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
  // Launches of one problem share an Algorithm, so what differs between them comes this way.
  const LibraryCall* call = nullptr;
  const Context* context = nullptr;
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
  // The candidates with a given epilogue, the most promising first. It is called after lowering.
  std::function<std::vector<Candidate>(Epilogue)> candidates;
  Value a;
  Value b;
  Value out;
  Value bias;
  // Both optional: kernels of ours that do all of the launch, and what must follow a library's.
  std::vector<Algorithm> ours;
  std::function<void(const Context&)> then;

  Operands operands(const Context& c, void* workspace) const {
    return {c.at(a), c.at(b), c.at(bias), c.at(out), workspace, this, &c};
  }
};

// Adds the launch for `task`, whose first op is `call` and whose others are its epilogue.
void add_library_call(Lowering& lowering, const Task& task, const LibraryCall& call);
// Adds `launch`, which also reads and writes the call's tensors. Its candidates have no epilogue.
void add_library_call(Lowering& lowering, Launch launch, const LibraryCall& call);

// One from each in turn, since tuning may stop at any point.
std::vector<Candidate> interleaved(const std::vector<Candidate>& first,
                                   const std::vector<Candidate>& second);

// Gives each library call the fastest kernel that the cache knows of or that the budget finds, or
// the first when deterministic. Blocks.
void autotune(Lowering& lowering);

size_t most_workspace(const Lowering& lowering, const LibraryCall& call);
inline constexpr size_t kMostWorkspaceBytes = size_t{64} << 20;

}  // namespace fastnet::cuda
