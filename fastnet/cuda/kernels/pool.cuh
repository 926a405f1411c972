#pragma once

// What a pool and its gradient share.

#include "fastnet/cuda/kernels/pixels.cuh"
#include "fastnet/graph/ops.h"

namespace fastnet::cuda {

inline constexpr int kAnySide = 1 << 30;  // makes with_side() choose the general kernel

struct PoolGeometry {
  op::Pool pool;
  Images in;
  Images out;
  Divisor row_stride;
  Divisor column_stride;

  PoolGeometry(const op::Pool& p, Shape in_shape, Shape out_shape)
      : pool(p),
        in(in_shape),
        out(out_shape),
        row_stride(p.window.stride.height),
        column_stride(p.window.stride.width) {}

  __device__ int top(int i) const {
    return i * pool.window.stride.height - pool.window.padding.height;
  }
  __device__ int left(int j) const {
    return j * pool.window.stride.width - pool.window.padding.width;
  }

  // The input pixels that output (i, j) covers.
  __device__ Box window(int i, int j) const {
    return in.cut(top(i), left(j), pool.window.size.height, pool.window.size.width);
  }
  // The number of an input pixel within output (i, j)'s uncut window.
  __device__ int tap(int i, int j, int row, int column) const {
    return (row - top(i)) * pool.window.size.width + column - left(j);
  }
  // Each input's weight in output (i, j) of an average or a sum.
  __device__ float share(int i, int j) const {
    return pool.kind == op::Pool::Kind::average ? __frcp_rn(window(i, j).area()) : 1.0F;
  }

  // The outputs whose windows hold an input pixel.
  __device__ Box outputs_over(int row, int column) const {
    const auto& [size, stride, padding, dilation] = pool.window;
    // How many windows start at or before a place; 0 for a place before the first.
    const auto started = [](const Divisor& step, int length, int place) {
      return step.divide(max(place + length, 0)).quotient;
    };
    row += padding.height;
    column += padding.width;
    return {started(row_stride, stride.height, row - size.height),
            started(column_stride, stride.width, column - size.width),
            min(started(row_stride, stride.height, row), out.shape.height),
            min(started(column_stride, stride.width, column), out.shape.width)};
  }
};

// Which tap each output of a max pool chose. Only a huge window needs more than a byte.
struct Choices {
  void* data;  // null when testing
  bool wide;

  template <int N, int kSide>
  __device__ __forceinline__ void set(int64_t index, const int (&taps)[N]) const {
    if (data == nullptr) return;
    if (kSide == 0 && wide) {
      for (int i = 0; i < N; ++i) static_cast<int32_t*>(data)[index + i] = taps[i];
    } else {
      Packed<uint8_t, N> bytes;
      for (int i = 0; i < N; ++i) bytes.values[i] = taps[i];
      *reinterpret_cast<Packed<uint8_t, N>*>(static_cast<uint8_t*>(data) + index) = bytes;
    }
  }

  // Adds to `sum` the elements of `dy` whose choice was `tap`. A negative tap matches none.
  template <int N, int kSide>
  __device__ __forceinline__ void add_chosen(int64_t index, int tap, const Floats<N>& dy,
                                             Floats<N>& sum) const {
    if (kSide == 0 && wide) {
      for (int i = 0; i < N; ++i) {
        if (static_cast<const int32_t*>(data)[index + i] == tap) sum[i] += dy[i];
      }
    } else if constexpr (N == 1) {
      if (static_cast<const uint8_t*>(data)[index] == tap) sum[0] += dy[0];
    } else {
      const auto words = *reinterpret_cast<const Packed<uint32_t, N / 4>*>(
          static_cast<const uint8_t*>(data) + index);
      for (int i = 0; i < N; ++i) {
        if (__byte_perm(words.values[i / 4], 0, 0x4440 + i % 4) == tap) sum[i] += dy[i];
      }
    }
  }
};

}  // namespace fastnet::cuda
