#pragma once

#include <span>

#include "fastnet/core/batch.h"
#include "fastnet/graph/ops.h"

namespace fastnet::op {

// Computes a Target on the host, for every back end. `out` has rows of `shape`, padding included.
// A batch without nn::kTargets gives its labels one-hot, and one without nn::kSampleWeight gives
// ones. Any other tensor that is missing, or of another size, is an Error.
void fill_target(const Target& target, const Batch& batch, Shape shape, std::span<float> out);

}  // namespace fastnet::op
