#include "fastnet/cuda/compiler/norm_tasks.h"

#include <algorithm>

#include "fastnet/cuda/kernels/epilogue.h"

namespace fastnet::cuda {
namespace {

// `values` are x, gamma, beta, mean and variance.
NormOperands operands(const Lowering& lowering, std::span<const Value> values, float epsilon) {
  const ElementwiseEpilogue matrix = plain_epilogue(lowering, values[0]);
  return {values[0], values[1],   values[2],   values[3],      values[4],
          epsilon,   matrix.type, matrix.rows, matrix.columns, matrix.rows_per_example};
}

}  // namespace

std::optional<NormTask> as_norm(const Lowering& lowering, const Task* task) {
  if (task == nullptr || !task->ops[0].is<op::BatchNorm>()) return std::nullopt;
  const Op& op = task->ops[0];
  const Op& last = task->ops.back();
  const bool training = op.outputs.size() > 1;
  std::vector<Value> values = op.inputs;
  if (training) values.insert(values.end(), {op.outputs[1], op.outputs[2]});

  NormTask norm{operands(lowering, values, op.as<op::BatchNorm>()->epsilon)};
  if (training) norm.unbiased_variance = op.outputs[3];
  if (const Op* sum = task->find<op::Sum>()) norm.shortcut = sum->inputs[1];
  norm.activation = FusedActivation::of(last);
  norm.y = last.outputs[0];
  norm.z = norm.activation ? last.inputs[0] : norm.y;
  return norm;
}

std::optional<NormGradTask> as_norm_grad(const Lowering& lowering, const Task* task) {
  if (task == nullptr || !task->ops.back().is<op::BatchNormGrad>()) return std::nullopt;
  const Op& first = task->ops[0];
  const Op& op = task->ops.back();
  NormGradTask grad{
      operands(lowering, std::span(op.inputs).subspan(1), op.as<op::BatchNormGrad>()->epsilon)};
  grad.dy = first.inputs[0];
  if (first.is<op::Sum>()) grad.other_dy = first.inputs[1];
  grad.g = op.inputs[0];
  grad.dx = op.outputs[0];
  grad.dgamma = op.outputs[1];
  grad.dbeta = op.outputs[2];
  if (op.outputs.size() > 3) grad.lines = op.outputs[3];
  if (task->ops.size() == 1) return grad;

  const Op& before = task->ops[task->ops.size() - 2];
  grad.activation = FusedActivation::of(before);
  if (!grad.activation) return grad;
  const Value kept = before.inputs[1];
  const std::optional<NormTask> norm = as_norm(lowering, lowering.tasks.writer(grad.mean));
  // A ReLU's gradient reads its output, and any other's its input.
  const bool own = norm && norm->activation && !norm->shortcut &&
                   kept == (before.is<op::ReluGrad>() ? norm->y : norm->z);
  if (!own) grad.kept = kept;
  return grad;
}

bool recomputes(const Lowering& lowering, const Task* reader, const NormTask& norm) {
  const std::optional<NormGradTask> grad = as_norm_grad(lowering, reader);
  return grad && grad->mean == norm.mean && grad->recomputes_activation();
}

bool needs_activation_input(const Lowering& lowering, const NormTask& norm) {
  const auto needs = [&](const Task* reader) { return !recomputes(lowering, reader, norm); };
  return norm.activation && (lowering.program.is_result(norm.z) ||
                             std::ranges::any_of(lowering.tasks.readers(norm.z), needs));
}

}  // namespace fastnet::cuda
