#pragma once

// Kernels that put given values into device memory.

#include <span>

#include "fastnet/cuda/compiler/launch.h"

namespace fastnet::cuda {

// Writes a step's input, and `rows` samples of which those past `samples` are blank.
// The values travel as a kernel's arguments, which is quicker than a copy and needs no buffer.
void launch_set_input(const StepInput& value, std::span<const Sample> samples, int rows,
                      StepInput* input, Sample* device_samples, cudaStream_t stream);

// Values between -1 and 1. A GPU multiplies zeros faster than real data, so tuning needs these.
void launch_fill_random(void* data, DType type, int64_t count, cudaStream_t stream);

}  // namespace fastnet::cuda
