#pragma once

// What our GEMM kernels for convolutions compute: one product or the sum of two, and then a bias.

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/epilogue.h"

namespace fastnet::cuda {

struct GemmTerm {
  const bf16* x = nullptr;  // pixels x depth
  const bf16* w = nullptr;  // columns x taps x depth, or for a gradient depth x taps x columns
  int depth = 0;
};

// A gradient gets its bias in the batch's real rows alone. Only the forward pass has a floor.
struct GemmEnding {
  AnyTensor bias;
  float floor = kNoFloor;
  const StepInput* input = nullptr;
  int positions = 0;

  __device__ int real_rows() const { return input->batch.count * positions; }
};

struct GemmArguments {
  int rows;
  int columns;
  GemmTerm first;
  GemmTerm second;
  GemmEnding ending;
  float2* partial;  // for the sink's totals; may be null
  int parts;        // its rows
};

}  // namespace fastnet::cuda
