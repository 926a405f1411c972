#pragma once

// These kernels have time for about 40 instructions an element before memory waits for them, so
// they choose the activation once a pack, and take the hardware's approximate exp and division.

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/fused_activation.h"

namespace fastnet::cuda {

// x as it would come back from a tensor of T.
template <class T, int N>
__device__ __forceinline__ Floats<N> rounded(const Floats<N>& x) {
  Packed<T, N> packed;
  store(packed.values, x);
  return load<N>(packed.values);
}

__device__ __forceinline__ uint32_t bits_of(__nv_bfloat162 pair) {
  return *reinterpret_cast<const uint32_t*>(&pair);
}
__device__ __forceinline__ __nv_bfloat162 pair_of(uint32_t bits) {
  return *reinterpret_cast<const __nv_bfloat162*>(&bits);
}

// Both let NaN through.
__device__ __forceinline__ float at_least(float x, float low) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(low));
  return x;
}
__device__ __forceinline__ float clamped(float x, float low, float high) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return at_least(x, low);
}

// Flushing denormal numbers to zero halves its instructions.
__device__ __forceinline__ float fast_sigmoid(float x) {
  constexpr float kLog2E = 1.44269504F;
  x *= -kLog2E;
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __noinline__ inline float call_value(Activation f, float x) { return f.value(x); }
__device__ __noinline__ inline float call_gradient(Activation f, float x, float dy) {
  return f.gradient(x, dy);
}

// Without `kCalls`, the activation must be is_inline().
template <bool kCalls, int N>
__device__ __forceinline__ void activate(const FusedActivation& f, Floats<N>& x) {
  using Kind = FusedActivation::Kind;
  if (f.kind == Kind::clamp) {
    for (int i = 0; i < N; ++i) x[i] = clamped(x[i], f.low, f.high);
  } else if (f.kind == Kind::silu) {
    for (int i = 0; i < N; ++i) x[i] *= fast_sigmoid(x[i]);
  } else if (f.kind == Kind::hardswish) {
    for (int i = 0; i < N; ++i) x[i] *= __saturatef(x[i] * (1.0F / 6) + 0.5F);
  } else if (kCalls && f.kind == Kind::other) {
#pragma unroll
    for (int i = 0; i < N; ++i) x[i] = call_value(f.function, x[i]);
  }
}

// Takes `d` back through the activation of x. For a clamp, its output serves as x too.
template <bool kCalls, int N>
__device__ __forceinline__ void activate_grad(const FusedActivation& f, const Floats<N>& x,
                                              Floats<N>& d) {
  using Kind = FusedActivation::Kind;
  if (f.kind == Kind::clamp) {
    for (int i = 0; i < N; ++i) d[i] = x[i] > f.low && x[i] < f.high ? d[i] : 0;
  } else if (f.kind == Kind::silu) {
    for (int i = 0; i < N; ++i) {
      const float gate = fast_sigmoid(x[i]);
      d[i] *= gate * (1 + x[i] * (1 - gate));
    }
  } else if (f.kind == Kind::hardswish) {
    for (int i = 0; i < N; ++i) d[i] *= x[i] <= -3 ? 0 : (x[i] < 3 ? x[i] * (1.0F / 3) + 0.5F : 1);
  } else if (kCalls && f.kind == Kind::other) {
#pragma unroll
    for (int i = 0; i < N; ++i) d[i] = call_gradient(f.function, x[i], d[i]);
  }
}

}  // namespace fastnet::cuda
