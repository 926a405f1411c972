#pragma once

// What a batch norm and its gradient share.

#include "fastnet/cuda/kernels/column_reduction.cuh"
#include "fastnet/cuda/kernels/elementwise.cuh"
#include "fastnet/cuda/kernels/norm_plans.h"

namespace fastnet::cuda {

// y = x * scale + shift
template <int N>
struct Affine {
  Floats<N> scale;
  Floats<N> shift;

  // Rounded alike wherever it is used, so the backward pass finds the signs that the ReLU saw.
  __device__ float operator()(int i, float x) const { return __fmaf_rn(x, scale[i], shift[i]); }
  __device__ Floats<N> operator()(Floats<N> x) const {
    for (int i = 0; i < N; ++i) x[i] = (*this)(i, x[i]);
    return x;
  }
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
    Affine<N> result{gamma.pack<N>(channel), beta.pack<N>(channel)};
    const Floats<N> means = load<N>(mean + channel);
    const Floats<N> variances = load<N>(variance + channel);
    for (int i = 0; i < N; ++i) {
      result.scale[i] = __fmul_rn(result.scale[i], rsqrtf(variances[i] + epsilon));
      result.shift[i] = __fmaf_rn(-means[i], result.scale[i], result.shift[i]);
    }
    return result;
  }
};

inline BatchNormChannels channels_of(const NormOperands& norm, const Context& c) {
  return {{c.at(norm.gamma), norm.type},
          {c.at(norm.beta), norm.type},
          c.at<float>(norm.mean),
          c.at<float>(norm.variance),
          norm.epsilon,
          c.input,
          norm.positions};
}

// Calls `body` with the PackOf that suits a matrix.
template <class Body>
void with_pack(DType type, int columns, Body body) {
  with_pack(ElementwiseEpilogue{.type = type, .columns = columns}, body);
}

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

// Asks for an element to be brought into the L2 cache. Does nothing for a null tensor.
template <class T>
__device__ __forceinline__ void prefetch_element(const T* tensor, int64_t index) {
  if (tensor != nullptr) asm volatile("prefetch.global.L2 [%0];" ::"l"(tensor + index));
}

// One column of a matrix.
template <class T>
struct Column {
  const T* first = nullptr;
  int pitch = 0;

  template <int N>
  __device__ Fetched<T, N> fetch(int row) const {
    return {first, int64_t{row} * pitch};
  }
  __device__ void prefetch(int row) const { prefetch_element(first, int64_t{row} * pitch); }
};

// Matrices side by side. A thread keeps its columns, so it looks for its piece only once.
struct Pieces {
  int count;
  int columns[kMostPieces];
  const void* data[kMostPieces];

  Pieces(const PiecesPlan& plan, const Context& c) : count(static_cast<int>(plan.values.size())) {
    for (int i = 0; i < count; ++i) {
      columns[i] = plan.columns[i];
      data[i] = c.at(plan.values[i]);
    }
  }

  template <class T>
  __device__ Column<T> column(int index) const {
    int piece = 0;
    while (index >= columns[piece]) index -= columns[piece++];
    return {static_cast<const T*>(data[piece]) + index, columns[piece]};
  }
};

}  // namespace fastnet::cuda
