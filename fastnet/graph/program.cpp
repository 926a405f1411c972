#include "fastnet/graph/program.h"

#include <algorithm>
#include <array>

namespace fastnet {

DType Tensor::type(DType compute) const {
  switch (element) {
    case Element::wide: return compute == DType::f64 ? DType::f64 : DType::f32;
    case Element::byte: return DType::u8;
    case Element::integer: return DType::i32;
    default: return compute;
  }
}

std::string Op::name() const {
  // In the order of op::Any.
  static constexpr std::array kNames{"image",
                                     "label",
                                     "target",
                                     "conv",
                                     "conv_input_grad",
                                     "conv_weight_grad",
                                     "dense",
                                     "dense_input_grad",
                                     "dense_weight_grad",
                                     "bias",
                                     "bias_grad",
                                     "relu",
                                     "relu_grad",
                                     "activate",
                                     "activate_grad",
                                     "dropout",
                                     "pool",
                                     "pool_grad",
                                     "norm",
                                     "norm_grad",
                                     "batch_norm",
                                     "batch_norm_grad",
                                     "softmax",
                                     "softmax_grad",
                                     "sum",
                                     "max",
                                     "max_grad",
                                     "gather",
                                     "cost",
                                     "cost_grad",
                                     "custom"};
  static_assert(kNames.size() == std::variant_size_v<op::Any>);
  const auto* custom = as<op::Custom>();
  return custom != nullptr ? custom->name : kNames[kind.index()];
}

bool Program::is_result(Value value) const {
  return (*this)[value].home == Tensor::Home::gradient || std::ranges::count(outputs, value) > 0 ||
         std::ranges::count(costs, value, &CostInfo::scores) > 0;
}

double Program::loss(const StepReport& report) const {
  double total = 0;
  for (size_t i = 0; i < costs.size(); ++i) {
    // A cost that only reports may be infinite without making the loss NaN.
    if (costs[i].cost.coefficient == 0) continue;
    total += double{costs[i].cost.coefficient} * report.scores[i].loss;
  }
  return total;
}

double Program::flops(const Op& op) const {
  // Each element of y takes a multiplication and an addition per element of a weight row.
  const auto count = [this](Value y, Value w) {
    return 2 * static_cast<double>((*this)[y].size()) *
           static_cast<double>((*this)[w].shape.size());
  };
  if (op.is<op::Conv>() || op.is<op::Dense>()) return count(op.outputs[0], op.inputs[1]);
  if (op.is<op::ConvDgrad>() || op.is<op::DenseDgrad>()) {
    return count(op.inputs[0], op.inputs[1]);
  }
  if (op.is<op::ConvWgrad>() || op.is<op::DenseWgrad>()) {
    return count(op.inputs[1], op.outputs[0]);
  }
  return 0;
}

}  // namespace fastnet
