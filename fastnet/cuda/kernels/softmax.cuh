#pragma once

#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {

// One example's elements.
struct Row {
  AnyTensor tensor;
  int64_t start;
  int size;

  // The row of this block's example.
  __device__ Row(AnyTensor t, int count)
      : tensor(t), start(int64_t{blockIdx.x} * count), size(count) {}
  __device__ float operator[](int i) const { return tensor[start + i]; }
  __device__ void set(int i, float x) const { tensor.set(start + i, x); }
};

// The whole block must call these.
__device__ inline float row_max(const Row& x) {
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < x.size; i += kThreads) largest = fmaxf(largest, x[i]);
  return block_reduce(largest, [](float a, float b) { return fmaxf(a, b); });
}

// ln softmax(x), with the row's maximum taken out so that exp() cannot overflow.
struct LogSoftmax {
  float largest;
  float log_sum;

  __device__ explicit LogSoftmax(const Row& x) : largest(row_max(x)) {
    log_sum = logf(block_sum(x.size, [&](int i) { return expf(x[i] - largest); }));
  }
  __device__ float operator()(float x) const { return x - largest - log_sum; }
};

}  // namespace fastnet::cuda
