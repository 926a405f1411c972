#pragma once

// Finding a pixel's place and visiting its neighbours.

#include "fastnet/core/shape.h"
#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {

struct Pixel {
  int example;
  int row;
  int column;
};

// The pixels in rows [top, bottom) and columns [left, right).
struct Box {
  int top;
  int left;
  int bottom;
  int right;

  __device__ bool empty() const { return top >= bottom || left >= right; }
  __device__ int area() const { return (bottom - top) * (right - left); }
};

// A batch of images, as the rows of an elementwise kernel.
struct Images {
  Shape shape;
  Divisor width;
  Divisor height;

  explicit Images(Shape s) : shape(s), width(s.width), height(s.height) {}

  __device__ Pixel pixel(int pixel_index) const {
    const auto [line, column] = width.divide(pixel_index);
    const auto [example, row] = height.divide(line);
    return {example, row, column};
  }
  // Of a pixel's first channel.
  __device__ int64_t index(int example, int row, int column) const {
    return int64_t{(example * shape.height + row) * shape.width + column} * shape.channels;
  }
  __device__ bool holds(int row, int column) const {
    return row >= 0 && row < shape.height && column >= 0 && column < shape.width;
  }
  __device__ Box cut(int top, int left, int rows, int columns) const {
    return {max(top, 0), max(left, 0), min(top + rows, shape.height),
            min(left + columns, shape.width)};
  }
};

// Calls visit(row, column, fresh) for each pixel of a box that is not empty, row by row.
// A `kSide` other than 0 promises that the box is at most that wide and high. The loop is then
// unrolled without branches, so that all its loads are in flight together; a smaller box repeats
// its last row or column, with `fresh` false.
template <int kSide, class Visit>
__device__ __forceinline__ void visit_box(const Box& box, Visit visit) {
  if constexpr (kSide == 0) {
    for (int row = box.top; row < box.bottom; ++row) {
      for (int column = box.left; column < box.right; ++column) visit(row, column, true);
    }
  } else {
#pragma unroll
    for (int u = 0; u < kSide; ++u) {
#pragma unroll
      for (int v = 0; v < kSide; ++v) {
        visit(min(box.top + u, box.bottom - 1), min(box.left + v, box.right - 1),
              box.top + u < box.bottom && box.left + v < box.right);
      }
    }
  }
}

// Calls `body` with the smallest kSide for visit_box() that covers `side`. Only whole packs, the
// usual case, are worth the compile time of unrolling.
template <int N, class Body>
void with_side(int side, Body body) {
  if constexpr (N == kPack) {
    if (side <= 2) return body(std::integral_constant<int, 2>{});
    if (side == 3) return body(std::integral_constant<int, 3>{});
  }
  body(std::integral_constant<int, 0>{});
}

}  // namespace fastnet::cuda
