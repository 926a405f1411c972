#pragma once

// The norm across channels, as sources for an elementwise kernel whose blocks span whole pixels.

#include "fastnet/cuda/kernels/elementwise.cuh"

namespace fastnet::cuda {

// base^-power for a positive base, on the special function units.
__device__ __forceinline__ float inverse_power(float base, float power) {
  return __powf(base, -power);
}

// For each channel, the sum of x from `before` channels back to `after` channels on. Neither is
// above 4, so a thread needs only half a pack from each neighbour. Synchronises the block.
__device__ __forceinline__ Floats<kPack> channel_window_sum(const Floats<kPack>& x, int before,
                                                            int after) {
  __shared__ float4 low_halves[kThreads];
  __shared__ float4 high_halves[kThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  __syncthreads();  // an earlier call may still be reading
  low_halves[thread] = {x[0], x[1], x[2], x[3]};
  high_halves[thread] = {x[4], x[5], x[6], x[7]};
  __syncthreads();
  const float4 left = threadIdx.x > 0 ? high_halves[thread - 1] : float4{};
  const float4 right = threadIdx.x + 1 < blockDim.x ? low_halves[thread + 1] : float4{};
  const float all[] = {left.x, left.y, left.z, left.w, x[0],    x[1],    x[2],    x[3],
                       x[4],   x[5],   x[6],   x[7],   right.x, right.y, right.z, right.w};
  Floats<kPack> sum = x;
#pragma unroll
  for (int step = 1; step <= 4; ++step) {
    if (step > before && step > after) break;
    const float back = step <= before ? 1 : 0;
    const float on = step <= after ? 1 : 0;
    for (int i = 0; i < kPack; ++i) sum[i] += back * all[4 + i - step] + on * all[4 + i + step];
  }
  return sum;
}

// offset + scale * the window's sum of squares
__device__ __forceinline__ Floats<kPack> channel_base(const Floats<kPack>& x, const op::Lrn& norm) {
  Floats<kPack> base;
  for (int i = 0; i < kPack; ++i) base[i] = x[i] * x[i];
  base = channel_window_sum(base, norm.size / 2, (norm.size - 1) / 2);
  for (int i = 0; i < kPack; ++i) base[i] = norm.offset + norm.scale * base[i];
  return base;
}

template <class Source>
struct ChannelLrn {
  static constexpr int N = kPack;
  Source source;
  op::Lrn norm;

  __device__ Floats<N> operator()(int row, int column, bool live) const {
    Floats<N> x = source(row, column, live);
    const Floats<N> base = channel_base(x, norm);
    for (int i = 0; i < N; ++i) x[i] *= inverse_power(base[i], norm.power);
    return x;
  }
};

// dx = dy base^-p - 2 p scale x * (the sum of dy x base^(-p-1) over the windows that hold x)
template <class T>
struct ChannelLrnGrad {
  static constexpr int N = kPack;
  Read<T, N> read_dy;
  Read<T, N> read_x;
  op::Lrn norm;

  __device__ Floats<N> operator()(int row, int column, bool live) const {
    const Floats<N> x = read_x(row, column, live);
    Floats<N> dx = read_dy(row, column, live);
    const Floats<N> base = channel_base(x, norm);
    Floats<N> pull;
    for (int i = 0; i < N; ++i) {
      const float scaled = dx[i] * inverse_power(base[i], norm.power + 1);
      pull[i] = scaled * x[i];
      dx[i] = scaled * base[i];
    }
    pull = channel_window_sum(pull, (norm.size - 1) / 2, norm.size / 2);
    for (int i = 0; i < N; ++i) dx[i] -= 2 * norm.power * norm.scale * x[i] * pull[i];
    return dx;
  }
};

}  // namespace fastnet::cuda
