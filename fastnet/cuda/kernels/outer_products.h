#pragma once

// The sum over all pixels of the outer products of two tensors' channels: out = y' x. That is the
// weight gradient of a 1x1 convolution, and with y = x a Gram matrix.

#include <string>

#include "fastnet/cuda/compiler/autotune.h"

namespace fastnet::cuda {

// Adds our kernel to the candidates of such a call, if it is narrow enough to wait for memory,
// and its tensors are bf16 with channels in whole packs.
LibraryCall with_outer_products(const Lowering& lowering, LibraryCall call);

// Adds a race between cuBLASLt and our kernel. `out` may be wide.
void add_outer_products(Lowering& lowering, const std::string& name, Value y, Value x, Value out);

}  // namespace fastnet::cuda
