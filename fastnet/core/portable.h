#pragma once

// Marks a function that is compiled for the CPU and, under nvcc, for the GPU too.
#ifdef __CUDACC__
#define FASTNET_HOST_DEVICE __host__ __device__
#else
#define FASTNET_HOST_DEVICE
#endif

namespace fastnet {

template <class T>
FASTNET_HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
FASTNET_HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace fastnet
