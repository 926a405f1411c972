#pragma once

// Loading, storing and visiting a tensor's elements. Arithmetic is always in fp32.

#include <cuda_bf16.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "fastnet/core/dtype.h"
#include "fastnet/core/portable.h"
#include "fastnet/cuda/kernels/sizes.h"
#include "fastnet/cuda/runtime/handles.h"

namespace fastnet::cuda {

using bf16 = __nv_bfloat16;

// Calls `body` with a zero of the C++ type that `type` names.
template <class Body>
void with_type(DType type, Body body) {
  type == DType::bf16 ? body(bf16{}) : body(float{});
}

// N neighbouring elements, in registers.
template <int N>
struct Floats {
  float values[N] = {};

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

// N values that move in as few instructions as possible.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packed {
  T values[N];
};

// `from` is aligned to N elements.
template <int N, class T>
__device__ __forceinline__ Floats<N> load(const T* from) {
  Floats<N> result;
  if constexpr (std::is_same_v<T, bf16> && N > 1) {
    const auto pairs = *reinterpret_cast<const Packed<uint32_t, N / 2>*>(from);
    for (int i = 0; i < N / 2; ++i) {
      result[2 * i] = __uint_as_float(pairs.values[i] << 16);
      result[2 * i + 1] = __uint_as_float(pairs.values[i] & 0xffff0000U);
    }
  } else {
    const auto packed = *reinterpret_cast<const Packed<T, N>*>(from);
    for (int i = 0; i < N; ++i) result[i] = static_cast<float>(packed.values[i]);
  }
  return result;
}

template <int N, class T>
__device__ __forceinline__ void store(T* to, const Floats<N>& x) {
  if constexpr (std::is_same_v<T, bf16> && N > 1) {
    Packed<uint32_t, N / 2> pairs;
    for (int i = 0; i < N / 2; ++i) {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(x[2 * i], x[2 * i + 1]);
      pairs.values[i] = *reinterpret_cast<const uint32_t*>(&pair);
    }
    *reinterpret_cast<Packed<uint32_t, N / 2>*>(to) = pairs;
  } else {
    Packed<T, N> packed;
    for (int i = 0; i < N; ++i) packed.values[i] = static_cast<T>(x[i]);
    *reinterpret_cast<Packed<T, N>*>(to) = packed;
  }
}

// A tensor whose type is known only at run time, for operands that are not worth a template.
struct AnyTensor {
  void* data = nullptr;
  DType type = DType::f32;

  __host__ __device__ explicit operator bool() const { return data != nullptr; }

  template <int N>
  __device__ Floats<N> pack(int64_t i) const {
    return type == DType::bf16 ? load<N>(static_cast<const bf16*>(data) + i)
                               : load<N>(static_cast<const float*>(data) + i);
  }
  template <int N>
  __device__ void set(int64_t i, const Floats<N>& x) const {
    type == DType::bf16 ? store(static_cast<bf16*>(data) + i, x)
                        : store(static_cast<float*>(data) + i, x);
  }
  __device__ float operator[](int64_t i) const { return pack<1>(i)[0]; }
  __device__ void set(int64_t i, float x) const { set(i, Floats<1>{{x}}); }
};

// Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994).
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t divisor) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    magic_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  struct Result {
    int quotient;
    int remainder;
  };
  __device__ Result divide(int n) const {
    const int quotient = static_cast<int>((__umulhi(n, magic_) + n) >> shift_);
    return {quotient, n - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  uint32_t magic_ = 1;
  int shift_ = 0;
};

template <class Body>
__global__ void each_kernel(int64_t count, Body body) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) body(i);
}

// Launches body(i) for each i below `count`.
template <class Body>
void each(int64_t count, cudaStream_t stream, Body body) {
  if (count == 0) return;
  each_kernel<<<ceil_div<int64_t>(count, kThreads), kThreads, 0, stream>>>(count, body);
}

// Combines a value from each of a block's kThreads threads, always in the same order.
// Every thread must call it, and every thread gets the result.
template <class Combine>
__device__ float block_reduce(float x, Combine combine) {
  __shared__ float by_warp[kThreads / 32];
  for (int offset = 16; offset > 0; offset /= 2) x = combine(x, __shfl_xor_sync(~0U, x, offset));
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = by_warp[0];
  for (int warp = 1; warp < kThreads / 32; ++warp) x = combine(x, by_warp[warp]);
  return x;
}

// The sum of term(i) for each i below `count`, shared out over the block.
template <class Term>
__device__ float block_sum(int64_t count, Term term) {
  float sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) sum += term(i);
  return block_reduce(sum, [](float a, float b) { return a + b; });
}

}  // namespace fastnet::cuda
