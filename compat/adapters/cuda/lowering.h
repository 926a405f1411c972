#include "fastnet/cuda/compiler/generated.h"
#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {

inline void lower_pointwise(Lowering& lowering, const Task& task) {
  if (!is_loop(lowering.program, task)) return lower_epilogue(lowering, task);
  GeneratedKernels kernels;
  kernels.lower(lowering, task);
  kernels.load(lowering.device);
}

inline void lower_max(Lowering& lowering, const Task& task) { lower_pointwise(lowering, task); }

}  // namespace fastnet::cuda
