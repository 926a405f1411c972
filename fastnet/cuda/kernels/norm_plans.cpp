#include "fastnet/cuda/kernels/norm_plans.h"

#include <algorithm>

#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

std::string mask_key(Value y) { return key_of("mask", y); }

// Whether a norm's gradient reads y only to see where a ReLU passed.
bool wants_mask(const Lowering& lowering, const NormTask& norm) {
  return lowering.options.passes.mask_bits && norm.columns % kPack == 0 &&
         std::ranges::any_of(lowering.tasks.readers(norm.y), [&](const Task* reader) {
           const auto grad = as_norm_grad(lowering, reader);
           return grad && grad->kept == norm.y && reader->find<op::ReluGrad>() != nullptr;
         });
}

}  // namespace

PiecesPlan::PiecesPlan(const Lowering& lowering, std::vector<Value> pieces)
    : values(std::move(pieces)) {
  for (const Value piece : values) columns.push_back(lowering.shape(piece).channels);
}

NormalisePlan::NormalisePlan(Lowering& lowering, const NormTask& task) : norm(task) {
  if (!needs_activation_input(lowering, task)) norm.z = {};
  if (!wants_mask(lowering, task)) return;
  mask = lowering.temporary(norm.rows, {norm.columns / kPack}, Tensor::Element::byte);
  lowering.shared[mask_key(norm.y)] = mask;
}

void NormalisePlan::add_tensors(Launch& launch) const {
  launch.reads.insert(launch.reads.end(),
                      {norm.gamma, norm.beta, norm.mean, norm.variance, norm.shortcut});
  launch.writes.insert(launch.writes.end(), {norm.z, norm.y, mask});
  if (mask) launch.name += " + mask bits";
}

GradientSumsPlan::GradientSumsPlan(const Lowering& lowering, const NormGradTask& task)
    : grad(task) {
  const auto folded = folded_norm(lowering, task.x);
  if (!folded || task.recomputes_activation()) x = {lowering, pieces_of(lowering, task.x)};

  const FusedActivation& f = task.activation;
  const bool is_relu =
      f.kind == FusedActivation::Kind::clamp && f.low == 0 && f.high == FusedActivation{}.high;
  const auto bits = lowering.shared.find(mask_key(task.kept));
  if (is_relu && bits != lowering.shared.end()) {
    mask = bits->second;
    grad.kept = {};
  }
}

void GradientSumsPlan::add_tensors(Launch& launch) const {
  launch.reads.insert(launch.reads.end(), x.values.begin(), x.values.end());
  launch.reads.insert(launch.reads.end(), {grad.other_dy, grad.kept, mask});
  if (!x.values.empty()) {
    launch.reads.insert(launch.reads.end(), {grad.gamma, grad.beta, grad.mean, grad.variance});
  }
  launch.writes.push_back(grad.g);
}

}  // namespace fastnet::cuda
