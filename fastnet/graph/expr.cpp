#include "fastnet/graph/expr.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fastnet/core/error.h"

namespace fastnet::op {

struct Expr::Node {
  Fn fn;
  std::vector<Expr> args;
  double number;
};

namespace {

using Fn = Expr::Fn;

// Works out at once what depends on constants alone.
Expr call(Fn fn, std::vector<Expr> args) {
  std::vector<double> numbers;
  for (const Expr& arg : args) {
    if (arg.fn() != Fn::constant) return {fn, std::move(args)};
    numbers.push_back(arg.number());
  }
  return evaluate(fn, numbers);
}

// d * slope, for a slope that may be infinite.
Expr steep(const Expr& d, const Expr& slope) { return where(equal(d, 0), 0, d * slope); }

// What each argument of y gets of y's gradient d.
std::vector<Expr> chain_rule(const Expr& y, const Expr& d) {
  const std::vector<Expr>& x = y.args();
  switch (y.fn()) {
    case Fn::constant:
    case Fn::input:
    case Fn::coordinate:
    case Fn::batch_count:
    case Fn::floor:
    case Fn::less:
    case Fn::less_equal:
    case Fn::equal: break;
    case Fn::negate: return {-d};
    case Fn::abs: return {d * ((0 < x[0]) - (x[0] < 0))};
    case Fn::exp: return {steep(d, y)};
    case Fn::log: return {steep(d, 1 / x[0])};
    case Fn::log1p: return {steep(d, 1 / (1 + x[0]))};
    // Zero at zero, as the gradient of a norm is in PyTorch.
    case Fn::sqrt: return {steep(d, where(equal(x[0], 0), 0, 0.5 / y))};
    case Fn::rsqrt: return {steep(d, -0.5 * y * y * y)};
    case Fn::tanh: return {d * (1 - y * y)};
    case Fn::sigmoid: return {d * (y * (1 - y))};
    case Fn::erf: return {d * (2 * std::numbers::inv_sqrtpi * call(Fn::exp, {-(x[0] * x[0])}))};
    case Fn::add: return {d, d};
    case Fn::subtract: return {d, -d};
    case Fn::multiply: return {d * x[1], d * x[0]};
    case Fn::divide: return {steep(d, 1 / x[1]), steep(d, -y * (1 / x[1]))};
    case Fn::pow:
      return {steep(d, where(equal(x[1], 0), 0, x[1] * call(Fn::pow, {x[0], x[1] - 1}))),
              steep(d, where(equal(x[0], 0), 0, y * call(Fn::log, {x[0]})))};
    case Fn::where: return {0, where(x[0], d, 0), where(x[0], 0, d)};
  }
  return {};
}

// ln(1 + e^x), arranged so that exp() cannot overflow.
Expr softplus(const Expr& x) {
  const Expr negative = x < 0;
  return where(negative, 0, x) + call(Fn::log1p, {call(Fn::exp, {where(negative, x, -x)})});
}

Expr hardsigmoid(const Expr& x) { return where(x <= -3, 0, where(3 <= x, 1, x / 6 + 0.5)); }

}  // namespace

Expr::Expr(double constant) : Expr(Fn::constant, {}, constant) {}

Expr::Expr(Fn fn, std::vector<Expr> args, double number)
    : node_(std::make_shared<Node>(Node{fn, std::move(args), number})) {}

Fn Expr::fn() const { return node_->fn; }
const std::vector<Expr>& Expr::args() const { return node_->args; }
double Expr::number() const { return node_->number; }

Expr Expr::substitute(const std::function<Expr(int)>& replace) const {
  return fold<Expr>([&](const Expr& node, const std::vector<Expr>& replaced) {
    if (node.fn() == Fn::input) return replace(node.index());
    // What has not changed stays shared.
    const bool same = std::ranges::equal(replaced, node.args(), {}, &Expr::id, &Expr::id);
    return same ? node : call(node.fn(), replaced);
  });
}

Expr operator-(const Expr& x) { return call(Fn::negate, {x}); }

Expr operator+(const Expr& a, const Expr& b) {
  if (a.is(0)) return b;
  return b.is(0) ? a : call(Fn::add, {a, b});
}

Expr operator-(const Expr& a, const Expr& b) { return b.is(0) ? a : call(Fn::subtract, {a, b}); }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is(1)) return b;
  return b.is(1) ? a : call(Fn::multiply, {a, b});
}

Expr operator/(const Expr& a, const Expr& b) {
  return b.fn() == Fn::constant ? a * (1 / b.number()) : call(Fn::divide, {a, b});
}

Expr operator<(const Expr& a, const Expr& b) { return call(Fn::less, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return call(Fn::less_equal, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return call(Fn::equal, {a, b}); }

Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  if (condition.fn() == Fn::constant) return condition.is(0) ? b : a;
  return call(Fn::where, {condition, a, b});
}

Expr maximum(const Expr& a, const Expr& b) { return where(a < b, b, a); }

Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return where(x <= low, low, where(high <= x, high, x));
}

double evaluate(Fn fn, std::span<const double> args) {
  switch (fn) {
    case Fn::constant:
    case Fn::input:
    case Fn::coordinate:
    case Fn::batch_count: break;
    case Fn::negate: return -args[0];
    case Fn::abs: return std::abs(args[0]);
    case Fn::floor: return std::floor(args[0]);
    case Fn::exp: return std::exp(args[0]);
    case Fn::log: return std::log(args[0]);
    case Fn::log1p: return std::log1p(args[0]);
    case Fn::sqrt: return std::sqrt(args[0]);
    case Fn::rsqrt: return 1 / std::sqrt(args[0]);
    case Fn::tanh: return std::tanh(args[0]);
    case Fn::sigmoid: return sigmoid(args[0]);
    case Fn::erf: return std::erf(args[0]);
    case Fn::add: return args[0] + args[1];
    case Fn::subtract: return args[0] - args[1];
    case Fn::multiply: return args[0] * args[1];
    case Fn::divide: return args[0] / args[1];
    case Fn::pow: return std::pow(args[0], args[1]);
    case Fn::less: return args[0] < args[1] ? 1 : 0;
    case Fn::less_equal: return args[0] <= args[1] ? 1 : 0;
    case Fn::equal: return args[0] == args[1] ? 1 : 0;
    case Fn::where: return args[0] != 0 ? args[1] : args[2];
  }
  throw Error("an expression's leaf has no arguments to be evaluated on");
}

std::vector<Expr> gradients(const Expr& y, const Expr& dy, int inputs) {
  std::vector<Expr> order;
  y.fold<int>([&](const Expr& node, const std::vector<int>& /*args*/) {
    order.push_back(node);
    return 0;
  });
  std::ranges::reverse(order);

  std::vector<Expr> result(inputs);
  std::map<const void*, Expr> sums{{y.id(), dy}};
  for (const Expr& node : order) {
    const Expr d = sums[node.id()];
    if (d.is(0)) continue;
    if (node.fn() == Fn::input && node.index() < inputs) {
      result[node.index()] = result[node.index()] + d;
    }
    const std::vector<Expr> terms = chain_rule(node, d);
    for (size_t i = 0; i < terms.size(); ++i) {
      Expr& sum = sums[node.args()[i].id()];
      sum = sum + terms[i];
    }
  }
  return result;
}

Expr activate(const Activation& function, const Expr& x) {
  using Kind = Activation::Kind;
  const Expr a = function.a;
  const Expr b = function.b;
  switch (function.kind) {
    case Kind::logistic: return call(Fn::sigmoid, {x});
    case Kind::softrelu: return softplus(x);
    case Kind::abs: return call(Fn::abs, {x});
    case Kind::square: return x * x;
    case Kind::sqrt: return call(Fn::sqrt, {x});
    case Kind::tanh: return a * call(Fn::tanh, {b * x});
    case Kind::brelu: return clamp(x, 0, a);
    case Kind::linear: return a * x + b;
    case Kind::log: return call(Fn::log, {a + x});
    case Kind::drelu: return x - a * call(Fn::tanh, {x / a});
    case Kind::gelu: return x * (0.5 + 0.5 * call(Fn::erf, {x / std::numbers::sqrt2}));
    case Kind::silu: return x * call(Fn::sigmoid, {x});
    case Kind::leaky_relu: return where(0 < x, x, a * x);
    case Kind::elu: return where(0 < x, x, a * (call(Fn::exp, {x}) - 1));
    case Kind::hardtanh: return clamp(x, a, b);
    case Kind::hardsigmoid: return hardsigmoid(x);
    case Kind::hardswish: return x * hardsigmoid(x);
    case Kind::mish: return x * call(Fn::tanh, {softplus(x)});
    case Kind::gelu_tanh: {
      const double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      return x * call(Fn::sigmoid, {scale * x * (1 + 0.044715 * x * x)});
    }
  }
  throw Error("unknown activation");
}

}  // namespace fastnet::op
