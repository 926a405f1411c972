#pragma once

// What a batch norm and its gradient share.

#include "fastnet/cuda/compiler/launch.h"
#include "fastnet/cuda/kernels/column_reduction.cuh"

namespace fastnet::cuda {

// y = x * scale + shift
template <int N>
struct Affine {
  Floats<N> scale;
  Floats<N> shift;

  // Rounded alike wherever it is used, so the backward pass finds the signs that the ReLU saw.
  __device__ float operator()(int i, float x) const { return __fmaf_rn(x, scale[i], shift[i]); }
};

struct BatchNormChannels {
  AnyTensor gamma;
  AnyTensor beta;
  float* mean;
  float* variance;
  float epsilon;
  const StepInput* input;
  int positions;

  // The rows of the matrix that belong to real samples; those of padding follow.
  __device__ int real_rows() const { return input->batch.count * positions; }
  __device__ float inverse_deviation(int channel) const {
    return rsqrtf(variance[channel] + epsilon);
  }

  template <int N>
  __device__ Affine<N> affine(int channel) const {
    Affine<N> result;
    for (int i = 0; i < N; ++i) {
      result.scale[i] = __fmul_rn(gamma[channel + i], inverse_deviation(channel + i));
      result.shift[i] = __fmaf_rn(-mean[channel + i], result.scale[i], beta[channel + i]);
    }
    return result;
  }
};

// Elements as they lie in memory, which for bf16 is half the registers of Floats.
template <class T, int N>
struct Fetched {
  using Word = std::conditional_t<N == 1, T, uint32_t>;
  Packed<Word, N * sizeof(T) / sizeof(Word)> words = {};

  Fetched() = default;
  // Zeros from a null tensor.
  __device__ Fetched(const T* tensor, int64_t index) {
    if (tensor != nullptr) words = *reinterpret_cast<const decltype(words)*>(tensor + index);
  }
  __device__ Floats<N> floats() const { return load<N>(reinterpret_cast<const T*>(&words)); }
};

}  // namespace fastnet::cuda
