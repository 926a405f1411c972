#pragma once

// Arithmetic on a graph's values, as in NumPy or MLX. Gradients, fusion and export are derived.
//
//   const nn::Array x(g, input);
//   const nn::Array centred = x - mean(x, nn::Axes::channels);
//   return centred * rsqrt(mean(square(centred), nn::Axes::channels) + 1e-6) * weight + bias;
//
// An array has four axes: batch, height, width and channels. One of length 1 is broadcast, so a
// parameter declared as {C} has a value for each channel. Arithmetic is in fp32 and lazy: it
// builds a formula, which reaches memory only when it is reduced, copied or turned into a Value.

#include <optional>
#include <variant>
#include <vector>

#include "fastnet/graph/graph.h"

namespace fastnet::nn {

// Bit i stands for axis i of op::Extents.
enum class Axes { batch = 1, height = 2, width = 4, channels = 8, pixels = 6, example = 14 };

constexpr Axes operator|(Axes a, Axes b) {
  return static_cast<Axes>(static_cast<int>(a) | static_cast<int>(b));
}

class Array {
 public:
  Array(Graph& g, Value x);
  Array(Graph& g, Param param) : Array(g, g.param(param)) {}
  // A formula of no inputs.
  Array(Graph& g, op::Expr expr, const op::Extents& extents);
  // `formula` of the `args`, of which there is at least one, broadcast together.
  Array(const op::Expr& formula, const std::vector<Array>& args);

  // Computes it in the network's precision, for a layer's result or one of Graph's ops.
  operator Value() const { return store(Tensor::Element::real); }

  Graph& graph() const { return *graph_; }
  const op::Extents& extents() const { return extents_; }
  Shape shape() const;

  // Repeated along its axes of length 1.
  Array expand(const op::Extents& extents) const;
  // Combined along the axes where `extents` is 1, padding rows and all. The result is fp32.
  Array reduce(op::Reduce::Kind kind, const op::Extents& extents) const;

  Value store(Tensor::Element element) const;
  Value store() const;                        // in fp32 if all that it reads is
  Value emit(Tensor::Element element) const;  // always into a tensor of its own
  std::optional<Value> stored() const;        // if it is just a tensor

 private:
  // Emits an Elementwise or a Reduce of the formula.
  Value emit(op::Any kind, const op::Extents& extents, Tensor::Element element) const;

  Graph* graph_;
  op::Expr expr_;
  std::vector<Value> inputs_;  // each of which the formula reads
  op::Extents extents_;
};

// What may stand beside an array in a formula.
struct Operand {
  Operand(const Array& array) : held(array) {}
  Operand(Value value) : held(value) {}
  Operand(Param param) : held(param) {}
  Operand(double number) : held(number) {}

  std::variant<double, Value, Param, Array> held;
};

Array operator-(const Array& x);
Array operator+(const Operand& a, const Operand& b);
Array operator-(const Operand& a, const Operand& b);
Array operator*(const Operand& a, const Operand& b);
Array operator/(const Operand& a, const Operand& b);
Array pow(const Operand& base, const Operand& exponent);
Array maximum(const Operand& a, const Operand& b);  // `a` takes the gradient of a tie
Array minimum(const Operand& a, const Operand& b);
Array clamp(const Array& x, const Operand& low, const Operand& high);

// Comparisons give 1 or 0.
Array operator<(const Operand& a, const Operand& b);
Array operator<=(const Operand& a, const Operand& b);
Array operator>(const Operand& a, const Operand& b);
Array operator>=(const Operand& a, const Operand& b);
Array equal(const Operand& a, const Operand& b);
Array where(const Array& condition, const Operand& a, const Operand& b);

Array abs(const Array& x);
Array floor(const Array& x);
Array square(const Array& x);
Array sqrt(const Array& x);  // its gradient is 0 at 0
Array rsqrt(const Array& x);
Array exp(const Array& x);
Array log(const Array& x);
Array log1p(const Array& x);
Array tanh(const Array& x);
Array sigmoid(const Array& x);
Array erf(const Array& x);
Array relu(const Array& x);
Array activate(const Array& x, const Activation& function);

// The reduced axes stay, with length 1. A short batch's padding rows do not count.
Array sum(const Array& x, Axes axes);
Array mean(const Array& x, Axes axes);
Array amax(const Array& x, Axes axes);  // equal elements share the gradient

// 0, 1, ..., count - 1 along one axis.
Array arange(Graph& g, Axes axis, int count);
// For each example, 1 with probability `keep` and else 0, drawn as dropout's masks are.
Array bernoulli(Graph& g, float keep, Shape shape = {});

// For each example and each row of its image, the product of two width x channels matrices.
Array matmul(const Array& a, const Array& b, op::Matmul::Form form = op::Matmul::Form::plain);

}  // namespace fastnet::nn
