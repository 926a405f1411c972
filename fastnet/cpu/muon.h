#pragma once

#include "fastnet/core/param_layout.h"
#include "fastnet/graph/optimizers.h"

namespace fastnet::cpu {

// Rows of one matrix, and of its gradient and momentum.
struct MuonBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* g = nullptr;
  float* w = nullptr;
  float* m = nullptr;
};

// Muon's update of one block, as graph/optimizers.h has it. `clip` multiplies the gradient.
void muon(const op::Hyperparameters& h, const Method& method, float clip, MuonBlock block);

}  // namespace fastnet::cpu
