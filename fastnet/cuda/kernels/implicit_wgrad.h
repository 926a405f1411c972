#pragma once

#include "fastnet/cuda/kernels/cudnn_conv.h"

namespace fastnet::cuda {

// Our kernel for the gradient of the filters, if it suits the GPU and the convolution.
std::vector<Algorithm> implicit_wgrad(const Lowering& lowering, const ConvProblem& problem);

}  // namespace fastnet::cuda
