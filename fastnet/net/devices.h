#pragma once

// Compiles one piece of a user's code for the CPU and, under nvcc, for the GPU.

#include "fastnet/cpu/map.h"
#include "fastnet/graph/ops.h"
#ifdef __CUDACC__
#include "fastnet/cuda/map.cuh"
#endif

namespace fastnet::detail {

struct OnCpu {
  template <class Body>
  void map(int64_t count, const Body& body) const {
    cpu::map(count, body);
  }
};

#ifdef __CUDACC__
struct OnGpu {
  cudaStream_t stream;

  template <class Body>
  void map(int64_t count, const Body& body) const {
    cuda::map(count, body, stream);
  }
};
#endif

// An op that calls job.run<T>(args, device), where T is the compute type.
template <class Job>
op::Custom custom_op(std::string name, const Job& job) {
  op::Custom custom{.name = std::move(name)};
  custom.cpu = [job](const KernelArgs& args) {
    cpu::with_compute_type(args,
                           [&](auto zero) { job.template run<decltype(zero)>(args, OnCpu{}); });
  };
#ifdef __CUDACC__
  if constexpr (Job::kRunsOnGpu) {
    custom.cuda = [job](const KernelArgs& args) {
      const OnGpu gpu{static_cast<cudaStream_t>(args.stream)};
      cuda::with_compute_type(args,
                              [&](auto zero) { job.template run<decltype(zero)>(args, gpu); });
    };
  }
#endif
  return custom;
}

}  // namespace fastnet::detail
