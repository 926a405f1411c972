#pragma once

// One binary serves every CPU: each kernel is compiled for several instruction sets, and the best
// that the machine has is picked at run time.

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace fastnet::cpu {

inline constexpr int kLanes = 16;  // the floats in the widest vector, and in a cache line

// The floats in this machine's vectors. It follows oneDNN, so ONEDNN_MAX_CPU_ISA lowers it.
int native_lanes();

template <int N>
using Constant = std::integral_constant<int, N>;

template <int Lanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops this attribute from an alias
  typedef float Type __attribute__((vector_size(Lanes * sizeof(float))));
};
// Has the operators of a float. It is passed by reference, since how it would be passed by value
// depends on the instruction set.
template <int Lanes>
using Vector = typename VectorOf<Lanes>::Type;

template <class V>
void load(V& vector, const float* from) {
  std::memcpy(&vector, from, sizeof(V));
}

template <class V>
void store(const V& vector, float* to) {
  std::memcpy(to, &vector, sizeof(V));
}

namespace detail {

#ifdef __x86_64__
template <class Kernel>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma")]] void run_avx512(
    Kernel kernel) {
  kernel(Constant<16>{});
}

template <class Kernel>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(Kernel kernel) {
  kernel(Constant<8>{});
}
#endif

template <class Kernel>
[[gnu::flatten]] void run_baseline(Kernel kernel) {
  kernel(Constant<4>{});
}

}  // namespace detail

// Runs kernel(lanes), and all that it calls, as compiled for this machine's vectors.
// A kernel should capture by value, which lets the compiler keep its captures in registers.
template <class Kernel>
void vectorised(Kernel kernel) {
#ifdef __x86_64__
  static const int kNative = native_lanes();
  if (kNative == 16) return detail::run_avx512(kernel);
  if (kNative == 8) return detail::run_avx2(kernel);
#endif
  detail::run_baseline(kernel);
}

// Within a kernel: calls body(i) for each i below `count`. No call may read what another writes.
template <class Body>
void for_each_lane(int64_t count, Body body) {
#ifdef _OPENMP
#pragma omp simd
#endif
  for (int64_t i = 0; i < count; ++i) body(i);
}

// Within a kernel: covers [0, count) with calls of body(width, first). `width` is a compile-time
// constant, so an array of that many floats can stay in registers.
template <int Width = 2 * kLanes, class Body>
void for_each_block(int64_t count, Body body, int64_t first = 0) {
  for (; first + Width <= count; first += Width) body(Constant<Width>{}, first);
  if constexpr (Width > 1) for_each_block<(Width > 8 ? Width / 2 : 1)>(count, body, first);
}

// A kernel that is a single for_each_lane().
template <class Body>
void vector_loop(int64_t count, Body body) {
  vectorised([=](auto /*lanes*/) { for_each_lane(count, body); });
}

}  // namespace fastnet::cpu
