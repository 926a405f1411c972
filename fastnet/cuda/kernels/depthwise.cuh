#pragma once

// A depthwise convolution does little arithmetic for each byte, so these kernels need no shared
// memory. A thread keeps the filters of two channels in registers and slides down a strip of the
// image, a row at a time, fetching the next row while it works on this one. Neighbouring threads
// take neighbouring channels, so a warp's loads are whole lines of memory.

#include "fastnet/cuda/kernels/deferred_input.cuh"
#include "fastnet/cuda/kernels/depthwise.h"

namespace fastnet::cuda {

using Pair = Floats<2>;

// Calls `body` with the filter's size and stride as constants.
template <class Body>
void with_filter(const DepthwiseTiles& t, Body body) {
  const auto with_size = [&](auto stride) {
    if (t.size == 3) return body(std::integral_constant<int, 3>{}, stride);
    if (t.size == 5) return body(std::integral_constant<int, 5>{}, stride);
    body(std::integral_constant<int, 7>{}, stride);
  };
  t.stride == 1 ? with_size(std::integral_constant<int, 1>{})
                : with_size(std::integral_constant<int, 2>{});
}

struct Tile {
  int example;
  int top;
  int bottom;
  int left;
};

__device__ inline int first_channel() { return (blockIdx.x * blockDim.x + threadIdx.x) * 2; }

template <class Visit>
__device__ __forceinline__ void for_each_tile(const DepthwiseTiles& t, Visit visit) {
  for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < t.count; i += gridDim.y * blockDim.y) {
    const int band = i / t.across;
    const int top = band % t.down * t.tile_rows;
    visit(Tile{band / t.down, top, min(top + t.tile_rows, t.rows), i % t.across * kStrip});
  }
}

template <int kSize>
struct Filters {
  Pair taps[kSize][kSize];

  __device__ Filters(const bf16* w, int channel) {
#pragma unroll
    for (int tap = 0; tap < kSize * kSize; ++tap) {
      for (int i = 0; i < 2; ++i) {
        taps[tap / kSize][tap % kSize][i] = w[(channel + i) * kSize * kSize + tap];
      }
    }
  }
};

// Two channels of kWidth pixels of a row, as they lie in memory. Zero outside the image.
template <int kWidth>
struct Line {
  uint32_t pairs[kWidth];
  unsigned inside;  // a bit for each pixel

  // Pixel v's channels are 2 v and 2 v + 1.
  __device__ Floats<2 * kWidth> floats() const {
    Floats<2 * kWidth> result;
#pragma unroll
    for (int v = 0; v < kWidth; ++v) {
      result[2 * v] = __uint_as_float(pairs[v] << 16);
      result[2 * v + 1] = __uint_as_float(pairs[v] & 0xffff0000U);
    }
    return result;
  }
};

// address + count * bytes, in one instruction. Left to itself, the compiler takes eight.
__device__ __forceinline__ uint64_t advanced(uint64_t address, int count, int bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
  return address;
}

// kWidth columns of an image from `left`, between the rows `top` and `bottom`.
template <int kWidth>
class Strip {
 public:
  __device__ Strip(const bf16* images, Shape shape, int example, int channel, int left, int top,
                   int bottom)
      : step_(shape.channels * sizeof(bf16)),
        pitch_(shape.width * step_),
        top_(max(top, 0)),
        rows_(max(min(bottom, shape.height) - top_, 0)),
        first_(advanced(reinterpret_cast<uint64_t>(images + channel),
                        example * shape.height * shape.width + left, step_)) {
#pragma unroll
    for (int v = 0; v < kWidth; ++v) inside_ |= (left + v >= 0 && left + v < shape.width) << v;
  }

  __device__ Line<kWidth> fetch(int row) const {
    Line<kWidth> line;
    line.inside = inside(row);
    const uint64_t from = advanced(first_, row, pitch_);
#pragma unroll
    for (int v = 0; v < kWidth; ++v) {
      const auto* pair = reinterpret_cast<const uint32_t*>(v > 0 ? advanced(from, v, step_) : from);
      line.pairs[v] = (line.inside >> v & 1) != 0 ? __ldg(pair) : 0;
    }
    return line;
  }

  // Returns what fetch() would now give.
  __device__ Line<kWidth> store(int row, const Floats<2 * kWidth>& values) const {
    Line<kWidth> line;
    line.inside = inside(row);
    const uint64_t to = advanced(first_, row, pitch_);
#pragma unroll
    for (int v = 0; v < kWidth; ++v) {
      const uint32_t bits = bits_of(__floats2bfloat162_rn(values[2 * v], values[2 * v + 1]));
      auto* place = reinterpret_cast<uint32_t*>(v > 0 ? advanced(to, v, step_) : to);
      const bool is_inside = (line.inside >> v & 1) != 0;
      __builtin_assume(__isGlobal(place));
      if (is_inside) *place = bits;
      line.pairs[v] = is_inside ? bits : 0;
    }
    return line;
  }

 private:
  __device__ unsigned inside(int row) const {
    return static_cast<unsigned>(row - top_) < rows_ ? inside_ : 0;
  }

  int step_;  // in bytes, as is pitch_
  int pitch_;
  int top_;
  unsigned rows_;
  uint64_t first_;
  unsigned inside_ = 0;
};

__device__ __forceinline__ Floats<2 * kStrip> joined(const Pair (&pixels)[kStrip]) {
  Floats<2 * kStrip> values;
#pragma unroll
  for (int e = 0; e < 2 * kStrip; ++e) values[e] = pixels[e / 2][e % 2];
  return values;
}

// The convolution's input. Its norm, if any, is a deferred_norm().
struct DepthwiseInput : DeferredInput {
  using DeferredInput::DeferredInput;

  template <int kWidth>
  __device__ __forceinline__ Floats<2 * kWidth> floats(const Affine<2>& affine,
                                                       const Line<kWidth>& line) const {
    Floats<2 * kWidth> values = line.floats();
    if (!normalises) return values;
#pragma unroll
    for (int i = 0; i < 2 * kWidth; ++i) values[i] = affine(i % 2, values[i]);
    activate<false>(activation, values);
#pragma unroll
    for (int i = 0; i < 2 * kWidth; ++i)
      values[i] = (line.inside >> i / 2 & 1) != 0 ? values[i] : 0;
    return values;
  }
};

// The rows of x that a tile of y depends on, and the S that the next step takes.
template <int K, int S>
struct InputRows {
  static constexpr int kWidth = (kStrip - 1) * S + K;
  Strip<kWidth> strip;
  Line<kWidth> next[S];
  int row;

  __device__ InputRows(const DepthwiseTiles& t, const bf16* x, const Tile& tile, int channel)
      : strip(x, t.x, tile.example, channel, tile.left * S - t.padding.width,
              tile.top * S - t.padding.height, (tile.bottom - 1) * S - t.padding.height + K),
        row(tile.top * S - t.padding.height) {
#pragma unroll
    for (int s = 0; s < S; ++s) next[s] = strip.fetch(row++);
  }

  // Calls visit(u, a, values) for each tap row u that takes one of the step's rows, with a the
  // number of steps since that output row began.
  template <class Visit>
  __device__ __forceinline__ void step(const DepthwiseInput& input, const Affine<2>& affine,
                                       Visit visit) {
#pragma unroll
    for (int s = 0; s < S; ++s) {
      const bool is_padding = next[s].inside == 0;
      const Floats<2 * kWidth> values = input.floats(affine, next[s]);
      next[s] = strip.fetch(row++);
      if (K > 3 && is_padding) continue;
#pragma unroll
      for (int u = s; u < K; u += S) visit(u, u / S, values);
    }
  }
};

// Leaves the block's share of dw in row blockIdx.y of `partial`, a row of taps at a time.
template <int K>
__device__ __forceinline__ void store_block_filters(const Pair (&dw)[K][K], int channels,
                                                    float* partial) {
  __shared__ float shared[kDepthwiseThreads * 2 * K];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int width = blockDim.x * 2 * K;
#pragma unroll
  for (int u = 0; u < K; ++u) {
#pragma unroll
    for (int e = 0; e < 2 * K; ++e) shared[thread * 2 * K + e] = dw[u][e % K][e / K];
    __syncthreads();
    for (int i = thread; i < width; i += blockDim.x * blockDim.y) {
      const int channel = blockIdx.x * blockDim.x * 2 + i / K;
      if (channel >= channels) break;
      float sum = 0;
      for (int y = 0; y < blockDim.y; ++y) sum += shared[y * width + i];
      partial[((int64_t{blockIdx.y} * channels + channel) * K + u) * K + i % K] = sum;
    }
    __syncthreads();
  }
}

}  // namespace fastnet::cuda
