#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "fastnet/core/cut.h"
#include "fastnet/core/shape.h"

namespace fastnet::cuda {

// One image in device memory, and where its cut goes.
struct ResampleTask {
  const uint8_t* pixels = nullptr;
  int64_t row_bytes = 0;
  Cut cut;
  uint8_t* out = nullptr;
  int channels = 3;  // of the source
};

// The GPU's twin of data::resample(). `tasks` is in device memory.
void launch_resample(const ResampleTask* tasks, int count, Shape shape, cudaStream_t stream);

}  // namespace fastnet::cuda
