#pragma once

#include <array>
#include <memory>

#include "fastnet/core/dtype.h"
#include "fastnet/cuda/runtime/libraries.h"

namespace fastnet::cuda {

// Muon's iteration on `count` row-major matrices of one shape, which lie end to end.
class NewtonSchulzBatch {
 public:
  static constexpr size_t kWorkspaceBytes = size_t{4} << 20;

  // Device memory. The first two hold the matrices, and the next two rows x rows for each.
  struct Memory {
    void* x = nullptr;
    void* spare = nullptr;
    void* gram = nullptr;
    void* polynomial = nullptr;
    void* workspace = nullptr;
  };

  NewtonSchulzBatch(cublasLtHandle_t handle, int64_t count, int64_t rows, int64_t columns,
                    DType type);
  ~NewtonSchulzBatch();
  NewtonSchulzBatch(const NewtonSchulzBatch&) = delete;
  NewtonSchulzBatch& operator=(const NewtonSchulzBatch&) = delete;

  // Queues the steps. The result is in `x` if their number is even, and otherwise in `spare`.
  void run(Memory memory, int steps, cudaStream_t stream) const;

 private:
  class Gemm;
  std::array<std::unique_ptr<Gemm>, 3> gemms_;
};

}  // namespace fastnet::cuda
