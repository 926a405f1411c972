#include "fastnet/graph/array.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "fastnet/core/error.h"

namespace fastnet::nn {
namespace {

using op::Expr;
using op::Extents;
using Fn = Expr::Fn;
using Kind = op::Reduce::Kind;

Expr arg(int index) { return Expr::input(index); }

std::string describe(const Extents& e) {
  return fmt::format("{} of {}", e[0], to_string(op::shape_of(e)));
}

Extents broadcast(const Graph& g, Extents a, const Extents& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      g.require(false, fmt::format("cannot broadcast {} with {}: along each axis, their lengths "
                                   "must be equal or one must be 1",
                                   describe(a), describe(b)));
    }
  }
  for (size_t axis = 0; axis < a.size(); ++axis) a[axis] = std::max(a[axis], b[axis]);
  return a;
}

Array combine(const Expr& formula, const std::vector<Operand>& operands) {
  Graph* g = nullptr;
  for (const Operand& operand : operands) {
    if (const auto* array = std::get_if<Array>(&operand.held)) g = &array->graph();
  }
  if (g == nullptr) throw Error("a formula needs an nn::Array among its operands");
  struct ToArray {
    Graph& g;
    Array operator()(double number) const { return {g, number, {1, 1, 1, 1}}; }
    Array operator()(Value value) const { return {g, value}; }
    Array operator()(Param param) const { return {g, param}; }
    Array operator()(const Array& array) const { return array; }
  };
  std::vector<Array> args;
  for (const Operand& operand : operands) args.push_back(std::visit(ToArray{*g}, operand.held));
  return {formula, args};
}

Array unary(Fn fn, const Array& x) { return {Expr(fn, {arg(0)}), {x}}; }

bool has(Axes axes, size_t axis) { return (static_cast<int>(axes) >> axis & 1) != 0; }

Extents without(Extents extents, Axes axes) {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (has(axes, axis)) extents[axis] = 1;
  }
  return extents;
}

bool spans_batch(const Array& x, Axes axes) {
  return has(axes, 0) && x.extents()[0] == x.graph().per_example({}).rows;
}

Array batch_count(Graph& g) { return {g, Expr(Fn::batch_count, {}), {1, 1, 1, 1}}; }

Array fill_padding(const Array& x, Axes axes, double filling) {
  if (!spans_batch(x, axes)) return x;
  const Array row = arange(x.graph(), Axes::batch, static_cast<int>(x.extents()[0]));
  return where(row < batch_count(x.graph()), x, filling);
}

}  // namespace

Array::Array(Graph& g, Value x) : graph_(&g), expr_(arg(0)), inputs_{x} {
  g.require(static_cast<bool>(x), "an op was given an empty Value");
  extents_ = op::extents_of(g.tensor(x));
}

Array::Array(Graph& g, Expr expr, const Extents& extents)
    : graph_(&g), expr_(std::move(expr)), extents_(extents) {}

Array::Array(const Expr& formula, const std::vector<Array>& args)
    : graph_(args.at(0).graph_), extents_{1, 1, 1, 1} {
  for (const Array& x : args) extents_ = broadcast(*graph_, extents_, x.extents_);
  const auto input_for = [this](Value x) {
    const auto index = std::ranges::find(inputs_, x) - inputs_.begin();
    if (index == std::ssize(inputs_)) inputs_.push_back(x);
    return arg(static_cast<int>(index));
  };
  std::map<int, Expr> renumbered;
  expr_ = formula.substitute([&](int i) {
    if (!renumbered.contains(i)) {
      const Array& x = args.at(i);
      renumbered[i] = x.expr_.substitute([&](int j) { return input_for(x.inputs_[j]); });
    }
    return renumbered[i];
  });
}

Shape Array::shape() const { return op::shape_of(extents_); }

Array Array::expand(const Extents& extents) const {
  Array result = *this;
  result.extents_ = broadcast(*graph_, extents_, extents);
  return result;
}

Array Array::reduce(Kind kind, const Extents& extents) const {
  if (extents == extents_) return *this;
  // One op takes the channels or the other axes. The others go first, since they are longer.
  Extents first = extents;
  first[3] = extents_[3];
  if (first == extents_) first = extents;
  // A maximum's gradient looks for the equal element, which a second evaluation might miss.
  const Array terms = kind == Kind::max ? Array(*graph_, store()) : *this;
  const Value y = terms.emit(op::Reduce{kind, terms.expr_, extents_}, first, Tensor::Element::wide);
  return Array(*graph_, y).reduce(kind, extents);
}

std::optional<Value> Array::stored() const {
  if (expr_.fn() != Fn::input) return std::nullopt;
  const Value x = inputs_[expr_.index()];
  return op::extents_of(graph_->tensor(x)) == extents_ ? std::optional(x) : std::nullopt;
}

Value Array::store(Tensor::Element element) const {
  const std::optional<Value> x = stored();
  return x && graph_->tensor(*x).element == element ? *x : emit(element);
}

Value Array::store() const {
  const bool wide = std::ranges::all_of(
      inputs_, [this](Value x) { return graph_->tensor(x).element == Tensor::Element::wide; });
  return store(wide ? Tensor::Element::wide : Tensor::Element::real);
}

Value Array::emit(Tensor::Element element) const {
  // A sum can write any precision itself. The first is dropped if nothing else reads it.
  const Op* source = stored() ? graph_->producer(*stored()) : nullptr;
  if (source != nullptr && source->is<op::Reduce>() &&
      source->as<op::Reduce>()->kind == Kind::sum) {
    return graph_->emit(source->kind, source->inputs, {{extents_[0], shape(), element}})[0];
  }
  return emit(op::Elementwise{expr_}, extents_, element);
}

Value Array::emit(op::Any kind, const Extents& extents, Tensor::Element element) const {
  return graph_->emit(std::move(kind), inputs_, {{extents[0], op::shape_of(extents), element}})[0];
}

Array operator-(const Array& x) { return {-arg(0), {x}}; }
Array operator+(const Operand& a, const Operand& b) { return combine(arg(0) + arg(1), {a, b}); }
Array operator-(const Operand& a, const Operand& b) { return combine(arg(0) - arg(1), {a, b}); }
Array operator*(const Operand& a, const Operand& b) { return combine(arg(0) * arg(1), {a, b}); }

Array operator/(const Operand& a, const Operand& b) {
  if (const auto* number = std::get_if<double>(&b.held)) return a * (1 / *number);
  return combine(arg(0) / arg(1), {a, b});
}

Array pow(const Operand& base, const Operand& exponent) {
  return combine(Expr(Fn::pow, {arg(0), arg(1)}), {base, exponent});
}

Array maximum(const Operand& a, const Operand& b) { return where(a < b, b, a); }
Array minimum(const Operand& a, const Operand& b) { return where(b < a, b, a); }

Array clamp(const Array& x, const Operand& low, const Operand& high) {
  return combine(op::clamp(arg(0), arg(1), arg(2)), {x, low, high});
}

Array operator<(const Operand& a, const Operand& b) { return combine(arg(0) < arg(1), {a, b}); }
Array operator<=(const Operand& a, const Operand& b) { return combine(arg(0) <= arg(1), {a, b}); }
Array operator>(const Operand& a, const Operand& b) { return b < a; }
Array operator>=(const Operand& a, const Operand& b) { return b <= a; }

Array equal(const Operand& a, const Operand& b) {
  return combine(op::equal(arg(0), arg(1)), {a, b});
}

Array where(const Array& condition, const Operand& a, const Operand& b) {
  return combine(op::where(arg(0), arg(1), arg(2)), {condition, a, b});
}

Array abs(const Array& x) { return unary(Fn::abs, x); }
Array floor(const Array& x) { return unary(Fn::floor, x); }
Array square(const Array& x) { return {arg(0) * arg(0), {x}}; }
Array sqrt(const Array& x) { return unary(Fn::sqrt, x); }
Array rsqrt(const Array& x) { return unary(Fn::rsqrt, x); }
Array exp(const Array& x) { return unary(Fn::exp, x); }
Array log(const Array& x) { return unary(Fn::log, x); }
Array log1p(const Array& x) { return unary(Fn::log1p, x); }
Array tanh(const Array& x) { return unary(Fn::tanh, x); }
Array sigmoid(const Array& x) { return unary(Fn::sigmoid, x); }
Array erf(const Array& x) { return unary(Fn::erf, x); }
Array relu(const Array& x) { return {op::where(arg(0) <= 0, 0, arg(0)), {x}}; }

Array activate(const Array& x, const Activation& function) {
  return {op::activate(function, arg(0)), {x}};
}

Array sum(const Array& x, Axes axes) {
  return fill_padding(x, axes, 0).reduce(Kind::sum, without(x.extents(), axes));
}

Array mean(const Array& x, Axes axes) {
  double count = 1;
  for (size_t axis = spans_batch(x, axes) ? 1 : 0; axis < x.extents().size(); ++axis) {
    if (has(axes, axis)) count *= static_cast<double>(x.extents()[axis]);
  }
  if (!spans_batch(x, axes)) return sum(x / count, axes);
  return sum(x * (1 / (count * maximum(batch_count(x.graph()), 1))), axes);
}

Array amax(const Array& x, Axes axes) {
  return fill_padding(x, axes, -std::numeric_limits<double>::infinity())
      .reduce(Kind::max, without(x.extents(), axes));
}

Array arange(Graph& g, Axes axis, int count) {
  const auto bits = static_cast<unsigned>(axis);
  g.require(std::has_single_bit(bits) && count > 0, "arange() needs one axis and a positive count");
  const int index = std::countr_zero(bits);
  Extents extents{1, 1, 1, 1};
  extents[index] = count;
  return {g, count == 1 ? Expr(0) : Expr(Fn::coordinate, {}, index), extents};
}

Array bernoulli(Graph& g, float keep, Shape shape) {
  return {g, g.dropout(Array(g, 1, op::extents_of(g.per_example(shape))), keep, 1)};
}

Array matmul(const Array& a, const Array& b, op::Matmul::Form form) {
  using Form = op::Matmul::Form;
  Graph& g = a.graph();
  const auto stack_of = [](const Array& x) {
    return without(x.extents(), Axes::width | Axes::channels);
  };
  const Extents stack = broadcast(g, stack_of(a), stack_of(b));
  const int a_depth = form == Form::transpose_a ? 2 : 3;
  const int b_depth = form == Form::transpose_b ? 3 : 2;
  g.require(
      a.extents()[a_depth] == b.extents()[b_depth],
      fmt::format("cannot multiply the matrices of {} and {}: they have {} and {} terms to sum",
                  to_string(a.shape()), to_string(b.shape()), a.extents()[a_depth],
                  b.extents()[b_depth]));
  const Extents out{stack[0], stack[1], a.extents()[5 - a_depth], b.extents()[5 - b_depth]};
  return {g, g.emit(op::Matmul{form}, {a.expand(stack), b.expand(stack)},
                    {{out[0], op::shape_of(out)}})[0]};
}

}  // namespace fastnet::nn
