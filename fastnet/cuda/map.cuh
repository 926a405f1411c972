#pragma once

// Runs a user's functor on the GPU.

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <string>

#include "fastnet/core/error.h"
#include "fastnet/graph/kernel.h"

namespace fastnet::cuda {

template <class Body>
__global__ void map_kernel(int64_t count, Body body) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}

// Launches body(i) for every i below `count`.
template <class Body>
void map(int64_t count, const Body& body, cudaStream_t stream) {
  constexpr int64_t kThreads = 256;
  map_kernel<<<ceil_div(count, kThreads), kThreads, 0, stream>>>(count, body);
}

// Calls `call` with a value of the compute type, and throws if a launch in it was refused.
template <class Call>
void with_compute_type(const KernelArgs& args, const Call& call) {
  if (args.type == DType::bf16) {
    call(__nv_bfloat16{});
  } else {
    call(float{});
  }
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw Error(std::string("a custom layer's kernel did not launch: ") +
                cudaGetErrorString(status));
  }
}

}  // namespace fastnet::cuda
