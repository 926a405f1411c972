#pragma once

// What a user's own kernel is given.

#include <functional>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/dtype.h"

namespace fastnet {

// `rows` blocks of `shape`, each channel last. An activation has a row per example of the batch.
struct RawTensor {
  void* data = nullptr;
  DType type = DType::f32;
  int64_t rows = 0;
  Shape shape;
};

// Every pointer is to the memory of the device that runs the kernel.
struct KernelArgs {
  std::vector<RawTensor> inputs;
  std::vector<RawTensor> outputs;  // not cleared: a kernel writes every element
  DType type = DType::f32;         // the compute type: f32 or f64 on a CPU, f32 or bf16 on a GPU
  const BatchInfo* batch = nullptr;
  const Sample* samples = nullptr;  // one per row; padding rows have label 0
  void* stream = nullptr;           // on a GPU, the cudaStream_t to launch on
};

// On a GPU this is called to capture the step, not once a step: it may only launch kernels.
using Kernel = std::function<void(const KernelArgs&)>;

}  // namespace fastnet
