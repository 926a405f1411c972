#include <algorithm>

#include "fastnet/core/random.h"
#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/fill.h"

namespace fastnet::cuda {
namespace {

constexpr int kSamplesPerLaunch = 192;  // arguments hold 4 KB

struct SampleBlock {
  Sample samples[kSamplesPerLaunch];
};

__global__ void set_input(StepInput value, const __grid_constant__ SampleBlock block,
                          StepInput* input, Sample* samples) {
  if (threadIdx.x == 0) *input = value;
  samples[threadIdx.x] = block.samples[threadIdx.x];
}

}  // namespace

void launch_set_input(const StepInput& value, std::span<const Sample> samples, int rows,
                      StepInput* input, Sample* device_samples, cudaStream_t stream) {
  for (int first = 0; first < rows; first += kSamplesPerLaunch) {
    const int count = std::min(kSamplesPerLaunch, rows - first);
    SampleBlock block;
    for (int i = 0; i < count && first + i < std::ssize(samples); ++i)
      block.samples[i] = samples[first + i];
    set_input<<<1, count, 0, stream>>>(value, block, input, device_samples + first);
  }
  check(cudaGetLastError(), "loading a batch");
}

void launch_fill_random(void* data, DType type, int64_t count, cudaStream_t stream) {
  each(count, stream, [=] __device__(int64_t i) {
    AnyTensor{data, type}.set(i, static_cast<int32_t>(mix(0, static_cast<uint64_t>(i))) * 0x1p-31F);
  });
}

}  // namespace fastnet::cuda
