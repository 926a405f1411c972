#pragma once

// Our kernels are plain loops that the compiler vectorises.

#include <cstdint>
#include <type_traits>

// Compiles a function, with all that it calls, for AVX-512, for AVX2 and for any x86-64.
// The loader picks one. (It does so before ThreadSanitizer is ready, which would crash.)
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define FASTNET_VECTORISED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FASTNET_VECTORISED
#endif

namespace fastnet::cpu {

inline constexpr int kLanes = 16;  // the floats in the widest vector, and in a cache line

// Covers [0, count) with calls of body(width, first). `width` is a compile-time constant, so an
// array of that many floats can stay in registers.
template <int Width = 2 * kLanes, class Body>
void for_each_block(int64_t count, Body body, int64_t first = 0) {
  for (; first + Width <= count; first += Width) body(std::integral_constant<int, Width>{}, first);
  if constexpr (Width > 1) for_each_block<(Width > 8 ? Width / 2 : 1)>(count, body, first);
}

// Calls body(i) for each i below `count`. No call may read what another writes.
template <class Body>
void for_each_lane(int64_t count, Body body) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) body(i);
}

}  // namespace fastnet::cpu
