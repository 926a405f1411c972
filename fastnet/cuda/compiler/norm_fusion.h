#pragma once

// Alone, a batch norm takes two passes over memory each way: one for sums over the batch, and one
// that applies them. These are the rules for when a neighbouring task does a pass in its place.
// Both tasks ask the same rule, so they agree whichever is lowered first.

#include "fastnet/cuda/compiler/concat_gradient.h"
#include "fastnet/cuda/compiler/norm_tasks.h"

namespace fastnet::cuda {

// A key of Lowering::shared.
inline std::string key_of(const std::string& what, Value value) {
  return what + " of " + std::to_string(value.id);
}

// Whether a batch norm's lowering does this task's work, or does without it.
bool is_absorbed_by_norm(const Lowering& lowering, const Task& task);

// Sums in the epilogue of the kernel before (Passes::fuse_norm).

// Whether the kernel that writes x should sum it and its squares. Only in bf16, where sums about
// zero lose less to a large mean than rounding x already has.
bool wants_moments(const Lowering& lowering, Value x);
// The norm gradient whose first pass the kernel that makes `dy` can do, if that is launched next.
// `dy` is then its dy, and need not be stored.
std::optional<NormGradTask> wants_gradient_sums(const Lowering& lowering, Value dy);
// Each makes the tensor for `parts` partial sums of each column, where the norm will find it.
Value offer_sums(Lowering& lowering, Value x, int parts);
Value offer_gradient_sums(Lowering& lowering, const NormGradTask& grad, int parts);
// Each is empty if there are none.
Value offered_sums(const Lowering& lowering, Value x);
Value offered_gradient_sums(const Lowering& lowering, const NormGradTask& grad);

// Whether the second pass applies the activation's mask, even to a stored g. Applied twice, a mask
// does no harm, so a first pass that works in place need not store anything.
bool masks_again(const Lowering& lowering, const NormGradTask& grad);

// The norm and its activation in the prologue of the kernel after (Passes::fuse_norm).

// The norm whose output is `y`, if only depthwise convolutions need it. It is then never stored.
std::optional<NormTask> deferred_norm(const Lowering& lowering, Value y);

// A norm whose output only a max pool reads.
struct PooledNorm {
  NormTask norm;
  NormGradTask grad;
  const Task* pool = nullptr;
  const Task* pool_grad = nullptr;
};
std::optional<PooledNorm> pooled_norm(const Lowering& lowering, Value mean);

// Concatenations (Passes::share_norm).

// The tensors that a norm reads for x: its pieces, if it is a concatenation that only norms need.
std::vector<Value> pieces_of(const Lowering& lowering, Value x);

// A widening 1x1 convolution and its norm (Passes::fold_norm; see kernels/folded_norm.cu).

struct FoldedNorm {
  const Task* conv = nullptr;
  const Task* dgrad = nullptr;  // either may be null
  const Task* wgrad = nullptr;
  NormTask norm;
  NormGradTask grad;

  Value x() const { return conv->ops[0].inputs[0]; }
  Value w() const { return conv->ops[0].inputs[1]; }
  // Whether the convolution's output reaches memory after all, for the activation's sake.
  bool stores_product() const {
    return grad.recomputes_activation() || !norm.activation.is_inline();
  }
};
std::optional<FoldedNorm> folded_norm(const Lowering& lowering, Value product);
// The norm whose output is `y`, if only folded norms need it. It is then stored centred alone.
std::optional<NormTask> centring_norm(const Lowering& lowering, Value y);

}  // namespace fastnet::cuda
