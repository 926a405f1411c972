#include "fastnet/cuda/compiler/norm_fusion.h"

#include <algorithm>

#include "fastnet/cuda/kernels/depthwise.h"
#include "fastnet/cuda/kernels/fused_conv.h"
#include "fastnet/cuda/kernels/halving_pool.h"
#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

bool is_on(const Lowering& lowering, bool Passes::*pass) {
  const Passes& passes = lowering.options.passes;
  return passes.fuse && passes.*pass && lowering.compute_type() == DType::bf16;
}

template <class Kind>
bool is_only(const Task* task) {
  return task != nullptr && task->ops.size() == 1 && task->ops[0].is<Kind>();
}

// Null unless one task is all that needs the value.
const Task* only_user(const Lowering& lowering, Value value) {
  return lowering.program.is_result(value) ? nullptr : lowering.tasks.only_reader(value);
}

bool is_written_yet(const Lowering& lowering, Value value) {
  return std::ranges::any_of(lowering.launches, [value](const Launch& launch) {
    return std::ranges::find(launch.writes, value) != launch.writes.end();
  });
}

// Whether the task is a norm or its gradient, and takes `x` as the norm's input and nothing else.
bool normalises(const Lowering& lowering, const Task* task, Value x) {
  if (const auto norm = as_norm(lowering, task)) return norm->x == x && norm->shortcut != x;
  const auto grad = as_norm_grad(lowering, task);
  return grad && grad->x == x && grad->kept != x;
}

bool is_stored_whole(const Lowering& lowering, Value x) {
  const auto folded = folded_norm(lowering, x);
  return (!folded || folded->stores_product()) && pieces_of(lowering, x)[0] == x;
}

// The norm whose output is `y`, if each reader that needs that `does_without` it.
template <class Predicate>
std::optional<NormTask> unstored_norm(const Lowering& lowering, Value y, Predicate does_without) {
  std::optional<NormTask> norm = as_norm(lowering, lowering.tasks.writer(y));
  if (!norm || norm->y != y || norm->shortcut || !norm->activation.is_inline()) return std::nullopt;
  const auto is_content = [&](const Task* reader) {
    return recomputes(lowering, reader, *norm) || does_without(*reader);
  };
  const bool unneeded = std::ranges::all_of(lowering.tasks.readers(y), is_content) &&
                        !lowering.program.is_result(y) && !needs_activation_input(lowering, *norm);
  return unneeded && is_stored_whole(lowering, norm->x) ? norm : std::nullopt;
}

// By itself, or as a piece of a concatenation.
bool is_normalised_in_training(const Lowering& lowering, Value x) {
  return std::ranges::any_of(lowering.tasks.readers(x), [&](const Task* reader) {
    if (const auto norm = as_norm(lowering, reader)) return norm->training() && norm->x == x;
    return is_only<op::Concat>(reader) && is_absorbed_by_norm(lowering, *reader) &&
           is_normalised_in_training(lowering, reader->ops[0].outputs[0]);
  });
}

std::string sums_key(Value x) { return key_of("column sums", x); }

// Each figure is in passes over the tensor that it names.
bool fold_pays(const Lowering& lowering, const FoldedNorm& folded) {
  constexpr int64_t kInputPasses = 4;
  const int64_t product_passes = folded.stores_product() ? 3 : 6;
  const auto bytes = [&](Value value) { return static_cast<int64_t>(lowering.bytes(value)); };
  return product_passes * bytes(folded.norm.x) - kInputPasses * bytes(folded.x()) >
         lowering.options.least_fold_saving_bytes;
}

}  // namespace

bool is_absorbed_by_norm(const Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const TaskGraph& tasks = lowering.tasks;
  if (op.is<op::Concat>()) return pieces_of(lowering, op.outputs[0])[0] != op.outputs[0];
  if (op.is<op::Conv>()) return !is_stored_whole(lowering, op.outputs[0]);
  if (op.is<op::ConvDgrad>() || op.is<op::ConvWgrad>()) {
    const auto grad =
        as_norm_grad(lowering, tasks.writer(op.inputs[op.is<op::ConvWgrad>() ? 1 : 0]));
    const auto folded = grad ? folded_norm(lowering, grad->x) : std::nullopt;
    return folded && (folded->dgrad == &task || folded->wgrad == &task);
  }
  if (op.is<op::Pool>()) {
    const auto norm = as_norm(lowering, tasks.writer(op.inputs[0]));
    return norm && op.inputs[0] == norm->y && pooled_norm(lowering, norm->mean);
  }
  if (op.is<op::PoolGrad>()) {
    const auto grad = as_norm_grad(lowering, tasks.only_reader(op.outputs[0]));
    return grad && pooled_norm(lowering, grad->mean);
  }
  return false;
}

bool wants_moments(const Lowering& lowering, Value x) {
  return is_on(lowering, &Passes::fuse_norm) && is_normalised_in_training(lowering, x) &&
         !folded_norm(lowering, x);
}

std::optional<NormGradTask> wants_gradient_sums(const Lowering& lowering, Value dy) {
  if (!is_on(lowering, &Passes::fuse_norm)) return std::nullopt;
  std::optional<NormGradTask> grad = as_norm_grad(lowering, only_user(lowering, dy));
  if (!grad || !grad->activation.is_inline()) return std::nullopt;
  if (grad->other_dy == dy) std::swap(grad->dy, grad->other_dy);
  if (grad->dy != dy || (grad->other_dy && !is_written_yet(lowering, grad->other_dy))) {
    return std::nullopt;
  }
  return grad;
}

Value offer_sums(Lowering& lowering, Value x, int parts) {
  const Shape pairs{2 * lowering.shape(x).channels};
  return lowering.shared[sums_key(x)] = lowering.temporary(parts, pairs, Tensor::Element::wide);
}

Value offered_sums(const Lowering& lowering, Value x) {
  const auto found = lowering.shared.find(sums_key(x));
  return found == lowering.shared.end() ? Value{} : found->second;
}

// Two norms that are added share their g. The sums with x are each one's own, and are kept under
// its dx. A folded norm needs only the sum of g, so it can take the other's.
Value offer_gradient_sums(Lowering& lowering, const NormGradTask& grad, int parts) {
  const Value partial = offer_sums(lowering, grad.dx, parts);
  if (grad.g) lowering.shared[sums_key(grad.g)] = partial;
  return partial;
}

Value offered_gradient_sums(const Lowering& lowering, const NormGradTask& grad) {
  const Value own = offered_sums(lowering, grad.dx);
  return own || !folded_norm(lowering, grad.x) ? own : offered_sums(lowering, grad.g);
}

bool masks_again(const Lowering& lowering, const NormGradTask& grad) {
  return grad.recomputes_activation() && grad.activation.kind == FusedActivation::Kind::clamp &&
         !grad.other_dy && !grad.lines && !folded_norm(lowering, grad.x) &&
         !lowering.tasks.writer(grad.dgamma)->stores(grad.g);
}

std::optional<NormTask> deferred_norm(const Lowering& lowering, Value y) {
  if (!is_on(lowering, &Passes::fuse_norm)) return std::nullopt;
  return unstored_norm(lowering, y, [&](const Task& reader) {
    const Op& op = reader.ops[0];
    return suits_depthwise(lowering, reader) && !op.is<op::ConvDgrad>() && op.inputs[0] == y;
  });
}

std::optional<NormTask> centring_norm(const Lowering& lowering, Value y) {
  if (!is_on(lowering, &Passes::fold_norm)) return std::nullopt;
  return unstored_norm(lowering, y, [&](const Task& reader) {
    const Op& op = reader.ops[0];
    return (op.is<op::Conv>() || op.is<op::ConvWgrad>()) && op.inputs[0] == y &&
           is_absorbed_by_norm(lowering, reader);
  });
}

std::optional<PooledNorm> pooled_norm(const Lowering& lowering, Value mean) {
  if (!is_on(lowering, &Passes::fuse_norm)) return std::nullopt;
  const auto norm = as_norm(lowering, lowering.tasks.writer(mean));
  if (!norm || norm->shortcut || norm->activation || norm->columns % kPack != 0)
    return std::nullopt;
  // Passes::pool_first has moved a ReLU behind the pool.
  const Task* pool = only_user(lowering, norm->y);
  if (pool == nullptr || !pool->ops[0].is<op::Pool>() || pool->ops.size() > 2 ||
      (pool->ops.size() == 2 && !pool->ops[1].is<op::Relu>())) {
    return std::nullopt;
  }
  const op::Pool& kind = *pool->ops[0].as<op::Pool>();
  if (kind.kind != op::Pool::Kind::max || !halves(kind)) return std::nullopt;
  const Task* pool_grad = lowering.tasks.only_reader(pool->ops[0].outputs[1]);
  if (!is_only<op::PoolGrad>(pool_grad)) return std::nullopt;
  const Task* grad = only_user(lowering, pool_grad->ops[0].outputs[0]);
  if (!is_only<op::BatchNormGrad>(grad) || as_norm_grad(lowering, grad)->lines ||
      folded_norm(lowering, norm->x) || !is_stored_whole(lowering, norm->x) ||
      lowering.program[norm->x].size() > kMostHalvedElements) {
    return std::nullopt;
  }
  return PooledNorm{*norm, *as_norm_grad(lowering, grad), pool, pool_grad};
}

std::vector<Value> pieces_of(const Lowering& lowering, Value x) {
  const Task* concat = lowering.tasks.writer(x);
  if (!lowering.options.passes.share_norm || !is_only<op::Concat>(concat)) return {x};
  const std::vector<Value>& pieces = concat->ops[0].inputs;
  const auto fits = [&](Value piece) {
    return lowering.shape(piece).channels % kPack == 0 && lowering.type(piece) == lowering.type(x);
  };
  const auto is_norm = [&](const Task* reader) { return normalises(lowering, reader, x); };
  const bool in_place = pieces.size() <= kMostPieces && std::ranges::all_of(pieces, fits) &&
                        std::ranges::all_of(lowering.tasks.readers(x), is_norm) &&
                        !lowering.program.is_result(x);
  return in_place ? pieces : std::vector{x};
}

std::optional<FoldedNorm> folded_norm(const Lowering& lowering, Value product) {
  const Task* conv = lowering.tasks.writer(product);
  const std::vector<const Task*> readers = lowering.tasks.readers(product);
  if (!is_on(lowering, &Passes::fold_norm) || !is_only<op::Conv>(conv) ||
      !suits_conv1x1(lowering, *conv) || readers.size() != 2) {
    return std::nullopt;
  }
  const auto norm = as_norm(lowering, readers[0]);
  const auto grad = as_norm_grad(lowering, readers[1]);
  if (!norm || !grad || !normalises(lowering, readers[0], product) ||
      !normalises(lowering, readers[1], product) || lowering.program.is_result(product) ||
      lowering.program.is_result(grad->dx)) {
    return std::nullopt;
  }
  FoldedNorm folded{.conv = conv, .norm = *norm, .grad = *grad};
  for (const Task* reader : lowering.tasks.readers(grad->dx)) {
    if (is_only<op::ConvDgrad>(reader) && reader->ops[0].inputs[1] == folded.w()) {
      folded.dgrad = reader;
    } else if (is_only<op::ConvWgrad>(reader) && reader->ops[0].inputs[0] == folded.x()) {
      folded.wgrad = reader;
    } else {
      return std::nullopt;
    }
  }
  // Deeper inputs make the products compute-bound, where the libraries' kernels are faster.
  const int depth = lowering.shape(folded.x()).channels;
  if (depth > kThreads || norm->columns < 2 * depth || !fold_pays(lowering, folded)) {
    return std::nullopt;
  }
  return folded;
}

}  // namespace fastnet::cuda
