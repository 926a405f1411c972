#pragma once

// The chains that the GPU runs as one kernel. Any op in brackets may be missing.
//
//   conv or dense, [bias], [relu]
//   a source, then an epilogue
//   pool, an epilogue, a norm across channels
//   batch_norm, [sum], [relu or activate]
//   [sum], [relu_grad], batch_norm_grad
//   activate_grad, batch_norm_grad
//
// A source is a pool, a norm, the gradient of one of them, or nothing.
// An epilogue is [bias], [relu_grad], [dropout], [relu], [bias_grad].
//
// Ops that have a general form and are in no such chain become generated kernels.

#include "fastnet/graph/graph.h"
#include "fastnet/graph/passes/fusion.h"

namespace fastnet::cuda {

// The result refers to `program`.
CanFuse fusion_rules(const Program& program);

// The chains above, and between them the loops.
std::vector<Task> make_tasks(const Program& program, const Passes& passes);

// An op's place in an epilogue, from 1, or 0 if it has none.
int epilogue_position(const Op& op);

// Whether the norm has a vectorised kernel, which is the kind that fuses.
bool has_fast_lrn(const op::Lrn& norm, Shape shape);

// The forward op's settings, from it or from one of its gradients. Null for any other op.
const op::Conv* conv_of(const Op& op);
const op::Lrn* lrn_of(const Op& op);

}  // namespace fastnet::cuda
