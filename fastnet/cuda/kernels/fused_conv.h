#pragma once

// In bf16 we have kernels for a convolution and its input's gradient whose epilogue is a batch
// norm's pass: conv1x1.cuh on any GPU, and implicit_gemm.cuh for any window on Hopper. They race
// the libraries' kernels, which are followed by that pass alone.

#include "fastnet/cuda/compiler/norm_fusion.h"
#include "fastnet/cuda/kernels/cudnn_conv.h"

namespace fastnet::cuda {

// Whether it is a matrix product with a row per pixel.
bool is_pointwise(const Window& window, Shape x, Shape y);
// Whether the task is such a convolution alone, or one of its gradients, and suits our kernels.
bool suits_conv1x1(const Lowering& lowering, const Task& task);

// Adds the race between `libraries` and those of our kernels that suit the problem, if any do.
void add_fused_conv(Lowering& lowering, const Task& task, const ConvProblem& problem,
                    const LibraryCall& libraries);

// Convolves x, normalises and activates, without storing the convolution's output. `mean` is that
// output's.
void add_folded_product(Lowering& lowering, const Task& task, const FoldedNorm& folded, Value x,
                        Value mean);
// dx = g scaled_w + centred_x correction + bias
void add_folded_dgrad(Lowering& lowering, const FoldedNorm& folded, Value scaled_w, Value centred_x,
                      Value correction, Value bias);

}  // namespace fastnet::cuda
