#pragma once

namespace fastnet::cuda {

// The device functions that generated kernels call. They include no header, which keeps NVRTC
// quick. A kernel defines kFast first: in bf16 the hardware's approximations are exact enough.
inline constexpr const char* kPrelude = R"cuda(
#define DEVICE __device__ __forceinline__

struct bf16 { unsigned short bits; };
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack { T at[N]; };

DEVICE unsigned to_bf16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
DEVICE float rounded(float x) { return __uint_as_float(to_bf16_pair(0, x)); }

template <int N> DEVICE Pack<float, N> load(const float* x) { return *(const Pack<float, N>*)x; }
template <int N> DEVICE Pack<float, N> load(const bf16* x) {
  Pack<float, N> y;
  if constexpr (N == 1) {
    y.at[0] = __uint_as_float(unsigned(x->bits) << 16);
  } else {
    const auto pairs = *(const Pack<unsigned, N / 2>*)x;
#pragma unroll
    for (int j = 0; j < N / 2; ++j) {
      y.at[2 * j] = __uint_as_float(pairs.at[j] << 16);
      y.at[2 * j + 1] = __uint_as_float(pairs.at[j] & 0xffff0000u);
    }
  }
  return y;
}

template <int N> DEVICE void store(float* y, const Pack<float, N>& x) { *(Pack<float, N>*)y = x; }
template <int N> DEVICE void store(bf16* y, const Pack<float, N>& x) {
  if constexpr (N == 1) {
    y->bits = (unsigned short)to_bf16_pair(x.at[0], 0);
  } else {
    Pack<unsigned, N / 2> pairs;
#pragma unroll
    for (int j = 0; j < N / 2; ++j) pairs.at[j] = to_bf16_pair(x.at[2 * j], x.at[2 * j + 1]);
    *(Pack<unsigned, N / 2>*)y = pairs;
  }
}

DEVICE float exponential(float x) { return kFast ? __expf(x) : expf(x); }
DEVICE float quotient(float a, float b) { return kFast ? __fdividef(a, b) : a / b; }
DEVICE float sigmoid(float x) { return quotient(1, 1 + exponential(-x)); }

struct Sum {
  static DEVICE float start() { return 0; }
  static DEVICE float of(float a, float b) { return a + b; }
};
struct Max {
  static DEVICE float start() { return __uint_as_float(0xff800000u); }
  static DEVICE float of(float a, float b) { return b > a || b != b ? b : a; }
};

// Gives each of a row's threads the result of them all. kWidth is a power of two.
template <class Op, int kWidth> DEVICE float across_row(float x) {
#pragma unroll
  for (int lane = (kWidth < 32 ? kWidth : 32) / 2; lane > 0; lane /= 2) {
    x = Op::of(x, __shfl_xor_sync(0xffffffffu, x, lane));
  }
  if constexpr (kWidth > 32) {
    __shared__ float warps[32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
    __syncthreads();
    const float* row = warps + threadIdx.x / kWidth * (kWidth / 32);
    x = row[0];
    for (int warp = 1; warp < kWidth / 32; ++warp) x = Op::of(x, row[warp]);
  }
  return x;
}

// Combines each column of the block in a fixed order, and writes those from `first` up to `end`.
template <class Op, int kWidth, int kHeight, int N, class T>
DEVICE void store_totals(T* y, unsigned first, unsigned end, const Pack<float, N>& mine) {
  __shared__ Pack<float, N> all[kHeight * kWidth];
  __syncthreads();
  all[threadIdx.x] = mine;
  __syncthreads();
  for (unsigned c = threadIdx.x; c < kWidth * N && first + c < end; c += kWidth * kHeight) {
    float total = Op::start();
#pragma unroll 8
    for (int row = 0; row < kHeight; ++row) total = Op::of(total, all[row * kWidth + c / N].at[c % N]);
    store<1>(y + first + c, {total});
  }
}
)cuda";

}  // namespace fastnet::cuda
