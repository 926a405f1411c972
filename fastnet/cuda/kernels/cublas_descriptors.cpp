#include "fastnet/cuda/kernels/cublas_descriptors.h"

namespace fastnet::cuda {

MatrixLayout make_matrix_layout(const ColumnMajor& matrix, int64_t blocks, DType compute_type) {
  const bool narrow = compute_type == DType::bf16 && !matrix.wide;
  cublasLtMatrixLayout_t layout = nullptr;
  FASTNET_CUDA(cublasLtMatrixLayoutCreate(&layout, narrow ? CUDA_R_16BF : CUDA_R_32F, matrix.rows,
                                          matrix.columns, matrix.column_stride));
  MatrixLayout owner(layout);
  const auto describe = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    FASTNET_CUDA(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value));
  };
  if (blocks > 1) {
    describe(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(blocks));
    describe(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.block_stride);
  }
  return owner;
}

std::vector<cublasLtMatmulHeuristicResult_t> suggest_matmuls(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
    const std::array<MatrixLayout, 3>& layouts, const MatmulLimits& limits) {
  cublasLtMatmulPreference_t preference = nullptr;
  FASTNET_CUDA(cublasLtMatmulPreferenceCreate(&preference));
  const Owner<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    FASTNET_CUDA(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, limits.workspace_bytes);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(name, limits.alignment);
  }
  std::vector<cublasLtMatmulHeuristicResult_t> results(limits.suggestions);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, operation, layouts[0].get(), layouts[1].get(), layouts[2].get(), layouts[2].get(),
      preference, limits.suggestions, results.data(), &count);
  results.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
  return results;
}

}  // namespace fastnet::cuda
