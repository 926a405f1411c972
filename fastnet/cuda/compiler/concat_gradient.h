#pragma once

// In a DenseNet many batch norms read each piece of a concatenation. Each norm's dx is a line in
// its g and in x, with coefficients for each channel:
//
//   dx = scale * g + slope * x + offset
//
// So a piece's gradient is one pass over its part of every g, and no dx need be stored.

#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet::cuda {

inline constexpr int kMostPieces = 64;  // tensors that one kernel reads side by side

// Replaces the slices of such a dx, and their sums, with concat_gradient_kernel(). The norm's
// gradient gets a fourth output, with a row of scales, of slopes and of offsets.
void defer_concat_gradients(Program& program);

// x, g0, lines0, g1, lines1, ... -> dx. The piece x starts at channel offsets[i] of norm i.
Kernel concat_gradient_kernel(std::vector<int> offsets);

}  // namespace fastnet::cuda
