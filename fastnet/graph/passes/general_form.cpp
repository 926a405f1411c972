#include "fastnet/graph/passes/general_form.h"

namespace fastnet {
namespace {

using op::Expr;

Expr arg(size_t index) { return Expr::input(static_cast<int>(index)); }

// Whether `bias` broadcasts over x as a Bias repeats it.
bool broadcasts(const Tensor& bias, const Tensor& x) {
  return bias.rows == 1 && (bias.shape == Shape{x.shape.channels} || bias.shape == x.shape);
}

bool is_global_average(const op::Pool& pool, Shape in, Shape out) {
  const Window& window = pool.window;
  return pool.kind == op::Pool::Kind::average && out.positions() == 1 &&
         window.size == Extent{in.height, in.width} && window.padding == Extent{0, 0} &&
         window.dilation == Extent{1, 1};
}

std::vector<Expr> formulas(const Program& program, const Op& op) {
  if (op.is<op::Bias>() && broadcasts(program[op.inputs[1]], program[op.inputs[0]])) {
    return {arg(0) + arg(1)};
  }
  if (const auto* relu = op.as<op::Relu>()) return {maximum(arg(0), relu->floor)};
  if (const auto* grad = op.as<op::ReluGrad>()) return {where(grad->floor < arg(1), arg(0), 0)};
  if (const auto* kind = op.as<op::Activate>()) return {activate(kind->function, arg(0))};
  if (const auto* grad = op.as<op::ActivateGrad>()) {
    return {gradients(activate(grad->function, arg(1)), arg(0), 2)[1]};
  }
  if (op.is<op::Max>()) return {maximum(arg(0), arg(1))};
  if (op.is<op::MaxGrad>()) {
    const std::vector<Expr> all = gradients(maximum(arg(1), arg(2)), arg(0), 3);
    return {all[1], all[2]};
  }
  if (const auto* sum = op.as<op::Sum>()) {
    Expr total;
    for (size_t i = 0; i < op.inputs.size(); ++i) total = total + sum->coefficients[i] * arg(i);
    return {total};
  }
  if (const auto* grad = op.as<op::PoolGrad>()) {
    const Shape image = program[op.outputs[0]].shape;
    if (is_global_average(grad->pool, image, program[op.inputs[0]].shape)) {
      return {arg(0) / static_cast<double>(image.positions())};
    }
  }
  return {};
}

}  // namespace

bool is_general(const Op& op) {
  return op.is<op::Elementwise>() || op.is<op::Reduce>() || op.is<op::Copy>() ||
         op.is<op::Concat>();
}

std::vector<Op> general_form(const Program& program, const Op& op) {
  if (is_general(op)) return {op};
  const auto sum_of = [&](const Expr& term) {
    const op::Reduce sum{op::Reduce::Kind::sum, term, op::extents_of(program[op.inputs[0]])};
    return std::vector<Op>{{sum, op.inputs, op.outputs, op.layer}};
  };
  if (op.is<op::BiasGrad>() && broadcasts(program[op.outputs[0]], program[op.inputs[0]])) {
    return sum_of(arg(0));
  }
  if (const auto* pool = op.as<op::Pool>()) {
    const Shape image = program[op.inputs[0]].shape;
    if (is_global_average(*pool, image, program[op.outputs[0]].shape)) {
      return sum_of(arg(0) / static_cast<double>(image.positions()));
    }
  }
  std::vector<Op> ops;
  for (const Expr& formula : formulas(program, op)) {
    ops.push_back({op::Elementwise{formula}, op.inputs, {op.outputs[ops.size()]}, op.layer});
  }
  return ops;
}

op::Extents domain_of(const Program& program, const Op& op) {
  const auto* reduce = op.as<op::Reduce>();
  return reduce != nullptr ? reduce->domain : op::extents_of(program[op.outputs[0]]);
}

}  // namespace fastnet
