#pragma once

// A network's step as plain data: tensors, and the ops that write them, in running order.

#include <string>
#include <vector>

#include "fastnet/core/param_layout.h"
#include "fastnet/graph/ops.h"

namespace fastnet {

enum class Mode { train, test };

// Names a tensor of a Program.
struct Value {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
};

struct Tensor {
  enum class Element {
    real,  // the compute type
    wide,  // fp32, whatever the compute type (the reference keeps both in double)
    byte,
    integer,
  };
  enum class Home {
    arena,     // the executor finds it a place
    weights,   // parameter `param` of the working copy
    gradient,  // parameter `param` of the gradient
  };

  int64_t rows = 0;  // the batch size, or a parameter's rows
  Shape shape;
  Element element = Element::real;
  Home home = Home::arena;
  int param = -1;

  int64_t size() const { return rows * shape.size(); }
  DType type(DType compute) const;
  size_t bytes(DType compute) const { return size() * size_of(type(compute)); }
};

namespace op {

inline Extents extents_of(const Tensor& tensor) {
  return {tensor.rows, tensor.shape.height, tensor.shape.width, tensor.shape.channels};
}

inline Shape shape_of(const Extents& extents) {
  return {static_cast<int>(extents[3]), static_cast<int>(extents[1]), static_cast<int>(extents[2])};
}

}  // namespace op

// Each tensor is written by one op.
struct Op {
  op::Any kind;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::string layer;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  template <class Kind>
  bool is() const {
    return as<Kind>() != nullptr;
  }
  std::string name() const;  // "conv_weight_grad"
};

struct CostInfo {
  std::string layer;
  op::Cost cost;
  Value scores;
};

struct Program {
  Mode mode = Mode::test;
  int batch_size = 0;
  ParamLayout params;
  std::vector<Tensor> tensors;
  std::vector<Op> ops;
  std::vector<CostInfo> costs;  // in the order of StepReport::scores
  std::vector<Value> outputs;   // kept for Executor::read()

  const Tensor& operator[](Value value) const { return tensors[value.id]; }

  // Whether something other than an op needs the tensor: an output, a score or a gradient.
  bool is_result(Value value) const;
  // The training loss, summed over a report's samples.
  double loss(const StepReport& report) const;
  // The arithmetic of a convolution or matrix product, and 0 for any other op.
  double flops(const Op& op) const;
};

}  // namespace fastnet
