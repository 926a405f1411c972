#include "fastnet/graph/passes/autodiff.h"

#include <algorithm>
#include <utility>

#include "fastnet/graph/gather_table.h"

namespace fastnet {

void Backward::append() {
  find_trainable();
  // A copy, since the rules append to the program.
  const std::vector<Op> last_first(g_.program_.ops.rbegin(), g_.program_.ops.rend());
  for (const Op& op : last_first) {
    g_.begin_layer(op.layer);
    differentiate(op);
  }
  store_param_gradients();
}

void Backward::find_trainable() {
  const Program& program = g_.program_;
  trainable_.resize(program.tensors.size());
  for (const auto& [param, value] : g_.param_uses_) {
    const ParamInfo& info = program.params.params()[param.index];
    trainable_[value.id] = !info.frozen && !info.is_state;
  }
  for (const Op& op : program.ops) {
    const bool any = std::ranges::any_of(op.inputs, [this](Value x) { return trainable_[x.id]; });
    for (const Value y : op.outputs) trainable_[y.id] = any;
  }
}

void Backward::differentiate(const Op& op) {
  if (const auto* cost = op.as<op::Cost>()) {
    if (cost->coefficient != 0) flow(op.inputs[0], op::CostGrad{*cost}, op.inputs);
    return;
  }
  for (const Value y : op.outputs) {
    const Value dy = gradient(y);
    if (!dy) continue;
    if (const auto custom = g_.custom_gradients_.find(y.id); custom != g_.custom_gradients_.end()) {
      apply_rule(Graph::CustomGradient(custom->second), dy);
      continue;
    }
    std::visit(
        [&](const auto& kind) {
          if constexpr (requires { this->rule(kind, op, dy); }) {
            rule(kind, op, dy);
          } else {
            g_.require(false, "\"" + op.name() + "\" has no gradient; give the layer a backward()");
          }
        },
        op.kind);
  }
}

void Backward::apply_rule(const Graph::CustomGradient& custom, Value dy) {
  const std::vector<Value> gradients = custom.rule(g_, dy);
  g_.require(gradients.size() == custom.inputs.size(),
             "its backward pass must give one gradient for each input");
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    g_.require(g_.tensor(gradients[i]).size() == g_.tensor(custom.inputs[i]).size(),
               "its backward pass gives a gradient of " + to_string(g_.shape(gradients[i])) +
                   " for an input of " + to_string(g_.shape(custom.inputs[i])));
    add_term(custom.inputs[i], gradients[i]);
  }
}

void Backward::store_param_gradients() {
  for (const auto& [param, value] : g_.param_uses_) {
    for (const Value term : terms_[value.id]) g_.add_gradient(param, term);
  }
  const std::vector<ParamInfo>& params = g_.program_.params.params();
  for (int index = 0; index < std::ssize(params); ++index) {
    std::vector<Value> terms;
    std::vector<float> scales;
    for (const auto& [param, term] : g_.gradient_terms_) {
      if (param.index != index) continue;
      terms.push_back(term);
      scales.push_back(param.gradient_scale);
    }
    g_.begin_layer(params[index].name);
    if (params[index].frozen) continue;
    g_.require(!params[index].is_state || terms.size() == 1, "state must be observed once a step");
    if (terms.empty()) continue;

    // A lone term is computed straight into the flat gradient.
    const bool in_place =
        scales == std::vector<float>{1} && g_.tensor(terms[0]).home == Tensor::Home::arena;
    const Value total =
        in_place ? terms[0] : g_.emit(op::Sum{scales}, terms, {g_.like({index})})[0];
    g_.program_.tensors[total.id].home = Tensor::Home::gradient;
    g_.program_.tensors[total.id].param = index;
  }
}

void Backward::flow(Value x, op::Any kind, std::vector<Value> inputs) {
  add_term(x, g_.emit(std::move(kind), std::move(inputs), {g_.tensor(x)})[0]);
}

void Backward::add_term(Value x, Value term) {
  if (trainable_[x.id]) terms_[x.id].push_back(term);
}

Value Backward::gradient(Value y) {
  const std::vector<Value> terms = std::exchange(terms_[y.id], {});
  return terms.empty() ? Value{} : g_.sum(terms, std::vector<float>(terms.size(), 1));
}

void Backward::rule(const op::Conv& conv, const Op& op, Value dy) {
  flow(op.inputs[0], op::ConvDgrad{conv}, {dy, op.inputs[1]});
  flow(op.inputs[1], op::ConvWgrad{conv}, {op.inputs[0], dy});
}

void Backward::rule(const op::Dense& /*dense*/, const Op& op, Value dy) {
  flow(op.inputs[0], op::DenseDgrad{}, {dy, op.inputs[1]});
  flow(op.inputs[1], op::DenseWgrad{}, {op.inputs[0], dy});
}

void Backward::rule(const op::Bias& /*bias*/, const Op& op, Value dy) {
  add_term(op.inputs[0], dy);
  flow(op.inputs[1], op::BiasGrad{}, {dy});
}

void Backward::rule(const op::Relu& relu, const Op& op, Value dy) {
  flow(op.inputs[0], op::ReluGrad{relu.floor}, {dy, op.outputs[0]});
}

void Backward::rule(const op::Activate& activate, const Op& op, Value dy) {
  flow(op.inputs[0], op::ActivateGrad{activate.function}, {dy, op.inputs[0]});
}

void Backward::rule(const op::Dropout& dropout, const Op& op, Value dy) {
  flow(op.inputs[0], dropout, {dy});
}

void Backward::rule(const op::Pool& pool, const Op& op, Value dy) {
  std::vector<Value> inputs{dy};
  if (pool.chooses()) inputs.push_back(op.outputs[1]);
  flow(op.inputs[0], op::PoolGrad{pool}, inputs);
}

void Backward::rule(const op::Lrn& norm, const Op& op, Value dy) {
  flow(op.inputs[0], op::LrnGrad{norm}, {dy, op.inputs[0]});
}

void Backward::rule(const op::BatchNorm& norm, const Op& op, Value dy) {
  const std::vector<Value>& in = op.inputs;
  if (op.outputs.size() == 1) {
    // With frozen statistics it is affine, so dx is the same op on dy, without the two shifts.
    g_.require(!trainable_[in[1].id] && !trainable_[in[2].id],
               "a batch norm with frozen statistics cannot train its weight or bias");
    const auto zeros = [this](Value like) {
      return g_.emit(op::Sum{{0}}, {like}, {g_.tensor(like)})[0];
    };
    return flow(in[0], norm, {dy, in[1], zeros(in[2]), zeros(in[3]), in[4]});
  }
  const auto gradients = g_.emit(op::BatchNormGrad{norm.epsilon},
                                 {dy, in[0], in[1], in[2], op.outputs[1], op.outputs[2]},
                                 {g_.tensor(in[0]), g_.tensor(in[1]), g_.tensor(in[2])});
  for (size_t i = 0; i < gradients.size(); ++i) add_term(in[i], gradients[i]);
}

void Backward::rule(const op::Softmax& /*softmax*/, const Op& op, Value dy) {
  flow(op.inputs[0], op::SoftmaxGrad{}, {dy, op.outputs[0]});
}

void Backward::rule(const op::Sum& sum, const Op& op, Value dy) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    add_term(op.inputs[i], g_.scale(dy, sum.coefficients[i]));
  }
}

void Backward::rule(const op::Max& /*max*/, const Op& op, Value dy) {
  const Tensor like = g_.tensor(dy);
  const auto dx = g_.emit(op::MaxGrad{}, {dy, op.inputs[0], op.inputs[1]}, {like, like});
  add_term(op.inputs[0], dx[0]);
  add_term(op.inputs[1], dx[1]);
}

void Backward::rule(const op::Gather& gather, const Op& op, Value dy) {
  flow(op.inputs[0], op::Gather{transposed(*gather.table, g_.shape(op.inputs[0]))}, {dy});
}

}  // namespace fastnet
