#pragma once

// What every product through cuBLASLt sets up.

#include <cublasLt.h>

#include <array>
#include <vector>

#include "fastnet/core/dtype.h"
#include "fastnet/cuda/runtime/libraries.h"

namespace fastnet::cuda {

using MatrixLayout = Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// cuBLAS is column-major, so each of our rows is one of its columns.
struct ColumnMajor {
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  int64_t block_stride;
  bool wide = false;  // fp32, whatever the compute type
};

MatrixLayout make_matrix_layout(const ColumnMajor& matrix, int64_t blocks, DType compute_type);

struct MatmulLimits {
  int suggestions;
  uint64_t workspace_bytes;
  uint32_t alignment = 256;  // of each matrix, in bytes
};

// For the two factors and the result, the most promising first. None splits a sum unless it is
// finished in fp32 and in a fixed order.
std::vector<cublasLtMatmulHeuristicResult_t> suggest_matmuls(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
    const std::array<MatrixLayout, 3>& layouts, const MatmulLimits& limits);

}  // namespace fastnet::cuda
