#pragma once

// A SlotGrid as kernels see it.

#include "fastnet/cuda/kernels/tensor_maps.h"
#include "fastnet/cuda/kernels/wgmma.cuh"

namespace fastnet::cuda {

class Slots {
 public:
  explicit Slots(const SlotGrid& grid)
      : window(grid.window),
        count(grid.slots()),
        width_(grid.out.width),
        drops_(grid.pitch > grid.out.width),
        pitch_(grid.pitch),
        lines_(grid.out.height) {}

  // The slot's place in the output.
  __device__ Corner position(int slot) const {
    const auto [line, column] = pitch_.divide(slot);
    const auto [example, row] = lines_.divide(line);
    return {example, row, column};
  }

  __device__ Corner corner(int slot) const {
    const Corner at = position(slot);
    return {at.example, at.row * window.stride.height - window.padding.height,
            at.column * window.stride.width - window.padding.width};
  }

  // The numbers of every kStep-th slot's output pixel, or -1 where it has none. The slots may lie
  // outside the grid.
  template <int kStep, int N>
  __device__ __forceinline__ void pixels(int first, int (&numbers)[N]) const {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      const int slot = first + k * kStep;
      numbers[k] = static_cast<unsigned>(slot) < static_cast<unsigned>(count) ? slot : -1;
    }
    if (!drops_) return;
#pragma unroll
    for (int& number : numbers) {
      const auto [line, column] = pitch_.divide(number);
      number = number >= 0 && column < width_ ? line * width_ + column : -1;
    }
  }

  Window window;
  int count;

 private:
  int width_;
  bool drops_;
  Divisor pitch_;
  Divisor lines_;
};

}  // namespace fastnet::cuda
