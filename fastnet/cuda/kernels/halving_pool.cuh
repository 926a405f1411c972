#pragma once

// The gradient of a max pool that halves(), a 2x2 cell of its input at a time.

#include "fastnet/cuda/kernels/halving_pool.h"
#include "fastnet/cuda/kernels/pool.cuh"

namespace fastnet::cuda {

// The cells that cover the pool's input, with a channel for each pack.
inline Shape cells_of(const PoolGeometry& g) {
  const Extent padding = g.pool.window.padding;
  return {g.in.shape.channels / kPack, ceil_div(g.in.shape.height + padding.height, 2),
          ceil_div(g.in.shape.width + padding.width, 2)};
}

// Adds the gradient of the cell's pixel (u, v) to sums[u][v]. That pixel is at g.top(cell.row) + u
// and g.left(cell.column) + v, which may be outside the image.
template <int kSize, class T>
__device__ __forceinline__ void add_cell_gradient(const PoolGeometry& g, Pixel cell, int channel,
                                                  const T* dy, Choices choices,
                                                  Floats<kPack> (&sums)[2][2]) {
  // The cell is the corner of window (row, column), and the far edge of the ones before it.
#pragma unroll
  for (int up = 0; up < kSize - 1; ++up) {
#pragma unroll
    for (int back = 0; back < kSize - 1; ++back) {
      const int i = cell.row - up;
      const int j = cell.column - back;
      const bool exists = g.out.holds(i, j);
      const int64_t index = g.out.index(cell.example, exists ? i : 0, exists ? j : 0) + channel;
      const Floats<kPack> d = load<kPack>(dy + index);
      for (int u = 2 * up; u < min(2 * up + 2, kSize); ++u) {
        for (int v = 2 * back; v < min(2 * back + 2, kSize); ++v) {
          choices.add_chosen<kPack, kSize>(index, exists ? u * kSize + v : -1, d,
                                           sums[u % 2][v % 2]);
        }
      }
    }
  }
}

}  // namespace fastnet::cuda
