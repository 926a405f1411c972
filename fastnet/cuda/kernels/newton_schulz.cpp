#include "fastnet/cuda/kernels/newton_schulz.h"

#include <fmt/core.h>

#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/cuda/kernels/cublas_descriptors.h"
#include "fastnet/graph/optimizers.h"

namespace fastnet::cuda {

// d = alpha op(a) b + beta c, for column-major matrices: m x k times k x n.
class NewtonSchulzBatch::Gemm {
 public:
  Gemm(cublasLtHandle_t handle, int64_t count, int64_t m, int64_t n, int64_t k, bool transpose_a,
       DType type)
      : handle_(handle),
        layouts_{transpose_a ? layout(count, k, m, type) : layout(count, m, k, type),
                 layout(count, k, n, type), layout(count, m, n, type)} {
    cublasLtMatmulDesc_t operation = nullptr;
    FASTNET_CUDA(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation_.reset(operation);
    const cublasOperation_t op_a = transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    FASTNET_CUDA(
        cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &op_a, sizeof op_a));

    const auto found = suggest_matmuls(handle, operation, layouts_, {1, kWorkspaceBytes});
    if (found.empty()) throw Error(fmt::format("cuBLASLt has no {}x{}x{} GEMM for Muon", m, n, k));
    choice_ = found[0];
  }

  void run(float alpha, const void* a, const void* b, float beta, const void* c, void* d,
           void* workspace, cudaStream_t stream) const {
    check(cublasLtMatmul(handle_, operation_.get(), &alpha, a, layouts_[0].get(), b,
                         layouts_[1].get(), &beta, c, layouts_[2].get(), d, layouts_[2].get(),
                         &choice_.algo, workspace, kWorkspaceBytes, stream),
          "cublasLtMatmul");
  }

 private:
  static MatrixLayout layout(int64_t count, int64_t rows, int64_t columns, DType type) {
    return make_matrix_layout({rows, columns, rows, rows * columns}, count, type);
  }

  cublasLtHandle_t handle_;
  std::array<MatrixLayout, 3> layouts_;
  Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

// cuBLAS sees X transposed. The square matrices are symmetric, so they read the same either way.
NewtonSchulzBatch::NewtonSchulzBatch(cublasLtHandle_t handle, int64_t count, int64_t rows,
                                     int64_t columns, DType type)
    : gemms_{std::make_unique<Gemm>(handle, count, rows, rows, columns, true, type),
             std::make_unique<Gemm>(handle, count, rows, rows, rows, false, type),
             std::make_unique<Gemm>(handle, count, columns, rows, rows, false, type)} {}

NewtonSchulzBatch::~NewtonSchulzBatch() = default;

void NewtonSchulzBatch::run(Memory memory, int steps, cudaStream_t stream) const {
  using op::NewtonSchulz;
  auto [x, next, gram, polynomial, workspace] = memory;
  for (int step = 0; step < steps; ++step) {
    gemms_[0]->run(1, x, x, 0, gram, gram, workspace, stream);
    gemms_[1]->run(NewtonSchulz::c, gram, gram, NewtonSchulz::b, gram, polynomial, workspace,
                   stream);
    gemms_[2]->run(1, x, polynomial, NewtonSchulz::a, x, next, workspace, stream);
    std::swap(x, next);
  }
}

}  // namespace fastnet::cuda
