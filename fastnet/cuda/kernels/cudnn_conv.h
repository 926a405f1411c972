#pragma once

#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/kernels/gemm_operands.h"

namespace fastnet::cuda {

// A convolution with the same padding on both edges.
struct ConvProblem {
  Direction direction = Direction::forward;
  int64_t batch = 0;
  Shape x;
  Shape y;
  Window window;
  int groups = 1;

  std::string describe() const;
};

// cuDNN's engines for it, through the graph API, without those that `options` rule out.
std::vector<Candidate> cudnn_candidates(Libraries& libraries, const ConvProblem& problem,
                                        Epilogue epilogue, const CompileOptions& options);

}  // namespace fastnet::cuda
