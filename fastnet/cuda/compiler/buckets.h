#pragma once

// Lets a step overlap with the exchange of its weights and its gradient.

#include <deque>
#include <vector>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

// Cuts a step into a part for each bucket. Part b reads no weights beyond bucket b, and only the
// last part writes to the gradient. That part also records ready[b] for each bucket but the first,
// as soon as it is done with the bucket; the first is done when the step is.
std::vector<std::vector<Launch>> split_by_bucket(const Lowering& lowering,
                                                 const std::deque<GpuEvent>& ready);

}  // namespace fastnet::cuda
