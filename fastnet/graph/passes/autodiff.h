#pragma once

#include <map>
#include <vector>

#include "fastnet/graph/array.h"
#include "fastnet/graph/graph.h"

namespace fastnet {

// Reverse-mode differentiation. It walks the forward ops from last to first; by the time it
// reaches an op, every reader of the op's output has added its term to that output's gradient.
// It emits the gradient of every input, and leaves it to drop_dead_ops() to remove the unneeded.
class Backward {
 public:
  explicit Backward(Graph& graph) : g_(graph) {}

  void append();

 private:
  void find_trainable();
  void differentiate(const Op& op);
  void apply_rule(const Graph::CustomGradient& custom, Value dy);
  void store_param_gradients();

  // Emits `kind`, whose result is a term of x's gradient.
  void flow(Value x, op::Any kind, std::vector<Value> inputs);
  void add_term(Value x, Value term);
  // Adds a term for each input of `op`, which evaluates `expr` over `domain`.
  void flow_through(const op::Expr& expr, const op::Extents& domain, const Op& op,
                    const nn::Array& dy);
  Value gradient(Value y);  // empty if the loss does not depend on y

  // One rule for each forward op.
  void rule(const op::Elementwise& elementwise, const Op& op, Value dy);
  void rule(const op::Reduce& reduce, const Op& op, Value dy);
  void rule(const op::Matmul& matmul, const Op& op, Value dy);
  void rule(const op::Copy& copy, const Op& op, Value dy);
  void rule(const op::Concat& concat, const Op& op, Value dy);
  void rule(const op::Conv& conv, const Op& op, Value dy);
  void rule(const op::ConvDgrad& transposed, const Op& op, Value dy);
  void rule(const op::Dense& dense, const Op& op, Value dy);
  void rule(const op::Bias& bias, const Op& op, Value dy);
  void rule(const op::Relu& relu, const Op& op, Value dy);
  void rule(const op::Activate& activate, const Op& op, Value dy);
  void rule(const op::Dropout& dropout, const Op& op, Value dy);
  void rule(const op::Pool& pool, const Op& op, Value dy);
  void rule(const op::Lrn& norm, const Op& op, Value dy);
  void rule(const op::BatchNorm& norm, const Op& op, Value dy);
  void rule(const op::Softmax& softmax, const Op& op, Value dy);
  void rule(const op::Sum& sum, const Op& op, Value dy);
  void rule(const op::Max& max, const Op& op, Value dy);
  void rule(const op::Gather& gather, const Op& op, Value dy);

  Graph& g_;
  std::vector<bool> trainable_;  // whether a forward tensor depends on a trained parameter
  std::map<int, std::vector<Value>> terms_;
  // Terms that are not computed until their sum is, so that they never reach memory.
  std::map<int, std::vector<nn::Array>> lazy_terms_;
};

}  // namespace fastnet
