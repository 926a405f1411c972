#pragma once

// The host's half of norm_sinks.cuh, and the steps that the batch norm's lowerings share.

#include <string>
#include <vector>

#include "fastnet/cuda/compiler/norm_fusion.h"

namespace fastnet::cuda {

// Tensors that are read as one matrix, side by side. There may be none.
struct PiecesPlan {
  std::vector<Value> values;
  std::vector<int> columns;

  PiecesPlan() = default;
  PiecesPlan(const Lowering& lowering, std::vector<Value> pieces);
};

struct NormalisePlan {
  NormTask norm;  // its z is empty unless that is stored
  Value mask;     // a bit for each element of y that is above 0; may be empty

  NormalisePlan(Lowering& lowering, const NormTask& task);
  void add_tensors(Launch& launch) const;  // all that the sink reads and writes
};

struct GradientSumsPlan {
  NormGradTask grad;  // its g is empty unless that is stored
  PiecesPlan x;       // none if x was never stored; the second sum is then meaningless
  Value mask;         // in place of grad.kept; may be empty

  GradientSumsPlan() = default;  // only stores its value in grad.g
  GradientSumsPlan(const Lowering& lowering, const NormGradTask& task);
  void add_tensors(Launch& launch) const;
  bool is_residual() const { return grad.other_dy || grad.kept || mask; }
};

// Adds the launches that write the norm's mean and variances.
void add_statistics(Lowering& lowering, const std::string& layer, const NormTask& norm);
// Adds a pass over grad.dy, and returns its partial sums.
Value add_gradient_sums(Lowering& lowering, const std::string& name, const GradientSumsPlan& plan);
// Writes dgamma and dbeta. Returns each channel's slope and offset for the InputGradient sink.
Value add_parameter_gradients(Lowering& lowering, const std::string& layer,
                              const NormGradTask& grad, Value partial);

// In pooled_norm.cu. The first follows the statistics.
void add_pooled_normalise(Lowering& lowering, const PooledNorm& pooled);
void add_pooled_norm_grad(Lowering& lowering, const PooledNorm& pooled);

// In folded_norm.cu. The first finds the statistics, and normalises too unless the product is
// stored. The second follows the sums of the gradient, which stored g.
void add_folded_norm(Lowering& lowering, const Task& task, const FoldedNorm& folded);
void add_folded_gradients(Lowering& lowering, const FoldedNorm& folded, Value partial);

}  // namespace fastnet::cuda
