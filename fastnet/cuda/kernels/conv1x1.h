#pragma once

// A 1x1 convolution of stride 1 is a matrix product with a row per pixel. In bf16 we have a kernel
// for it whose epilogue is a batch norm's pass.

#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/compiler/norm_fusion.h"
#include "fastnet/cuda/kernels/gemm_operands.h"

namespace fastnet::cuda {

bool is_pointwise(const Window& window, Shape x, Shape y);
// Whether the task is such a convolution alone, or one of its gradients, and suits our kernel.
bool suits_conv1x1(const Lowering& lowering, const Task& task);

// Adds a race between cuBLASLt, `cudnn` and our kernel. If the norm that follows wants sums, the
// libraries' kernels are followed by a pass that makes them.
void add_conv1x1(Lowering& lowering, const Task& task, GemmOperands operands,
                 const LibraryCall& cudnn);

// Convolves, normalises and activates, without storing the convolution's output.
void add_folded_product(Lowering& lowering, const Task& task, const FoldedNorm& folded);
// dx = g scaled_w + centred_x correction + bias
void add_folded_dgrad(Lowering& lowering, const FoldedNorm& folded, Value scaled_w, Value centred_x,
                      Value correction, Value bias);

}  // namespace fastnet::cuda
