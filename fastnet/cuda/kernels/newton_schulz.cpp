#include "fastnet/cuda/kernels/newton_schulz.h"

#include <fmt/core.h>

#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/graph/optimizers.h"

namespace fastnet::cuda {

// d = alpha op(a) b + beta c, for column-major matrices: m x k times k x n.
class NewtonSchulzBatch::Gemm {
 public:
  Gemm(cublasLtHandle_t handle, int64_t count, int64_t m, int64_t n, int64_t k, bool transpose_a,
       DType type)
      : handle_(handle),
        a_(transpose_a ? layout(count, k, m, type) : layout(count, m, k, type)),
        b_(layout(count, k, n, type)),
        c_(layout(count, m, n, type)) {
    cublasLtMatmulDesc_t operation = nullptr;
    FASTNET_CUDA(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation_.reset(operation);
    const cublasOperation_t op_a = transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    FASTNET_CUDA(
        cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &op_a, sizeof op_a));

    cublasLtMatmulPreference_t preference = nullptr;
    FASTNET_CUDA(cublasLtMatmulPreferenceCreate(&preference));
    const Owner<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      FASTNET_CUDA(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    // A split sum is finished in fp32 and in a fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    int found = 0;
    FASTNET_CUDA(cublasLtMatmulAlgoGetHeuristic(handle, operation, a_.get(), b_.get(), c_.get(),
                                                c_.get(), preference, 1, &choice_, &found));
    if (found == 0) throw Error(fmt::format("cuBLASLt has no {}x{}x{} GEMM for Muon", m, n, k));
  }

  void run(float alpha, const void* a, const void* b, float beta, const void* c, void* d,
           void* workspace, cudaStream_t stream) const {
    check(cublasLtMatmul(handle_, operation_.get(), &alpha, a, a_.get(), b, b_.get(), &beta, c,
                         c_.get(), d, c_.get(), &choice_.algo, workspace, kWorkspaceBytes, stream),
          "cublasLtMatmul");
  }

 private:
  using Layout = Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout(int64_t count, int64_t rows, int64_t columns, DType type) {
    cublasLtMatrixLayout_t made = nullptr;
    FASTNET_CUDA(cublasLtMatrixLayoutCreate(&made, type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F,
                                            rows, columns, rows));
    Layout owner(made);
    const auto describe = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      FASTNET_CUDA(cublasLtMatrixLayoutSetAttribute(made, name, &value, sizeof value));
    };
    if (count > 1) {
      describe(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(count));
      describe(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
    }
    return owner;
  }

  cublasLtHandle_t handle_;
  Layout a_;
  Layout b_;
  Layout c_;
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
