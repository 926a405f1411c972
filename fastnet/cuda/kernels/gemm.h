#pragma once

#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/kernels/gemm_operands.h"

namespace fastnet::cuda {

// Adds a matrix product on cuBLASLt. Each example's inputs and outputs, and the rows of the
// weights, are cut into `blocks` equal parts, and each part is a dense layer of its own.
void add_matmul(Lowering& lowering, const Task& task, GemmOperands product, int64_t blocks);

// The same with a row for each pixel, which is a 1x1 convolution. A weight gradient may be wide.
LibraryCall pixel_matmul(Lowering& lowering, GemmOperands product);

}  // namespace fastnet::cuda
