#pragma once

// Scalar expressions and their derivatives: what a general op computes for one element.

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "fastnet/graph/activation.h"

namespace fastnet::op {

// An immutable formula of numbered inputs. Copies share their nodes.
class Expr {
 public:
  enum class Fn {
    constant,     // number()
    input,        // the op's input index()
    coordinate,   // the element's place along axis index(), in the order N, H, W, C
    batch_count,  // how many of the batch's rows are not padding
    negate,
    abs,
    floor,
    exp,
    log,
    log1p,
    sqrt,
    rsqrt,
    tanh,
    sigmoid,
    erf,
    add,
    subtract,
    multiply,
    divide,
    pow,
    less,  // comparisons give 1 or 0
    less_equal,
    equal,
    where,  // the second argument where the first is not 0, and else the third
  };

  Expr(double constant = 0);
  Expr(Fn fn, std::vector<Expr> args, double number = 0);
  static Expr input(int index) { return {Fn::input, {}, static_cast<double>(index)}; }

  Fn fn() const;
  const std::vector<Expr>& args() const;
  double number() const;
  int index() const { return static_cast<int>(number()); }
  bool is(double constant) const { return fn() == Fn::constant && number() == constant; }
  const void* id() const { return node_.get(); }  // the same for copies

  // Calls visit(node, the results for its arguments) once for each node, and returns the root's.
  template <class Result, class Visit>
  Result fold(Visit visit) const {
    std::map<const void*, Result> done;
    return fold(visit, done);
  }

  // The same formula with input i replaced by replace(i).
  Expr substitute(const std::function<Expr(int)>& replace) const;

 private:
  struct Node;

  template <class Result, class Visit>
  Result fold(Visit& visit, std::map<const void*, Result>& done) const {
    if (const auto found = done.find(id()); found != done.end()) return found->second;
    std::vector<Result> results;
    for (const Expr& arg : args()) results.push_back(arg.fold(visit, done));
    return done.emplace(id(), visit(*this, results)).first->second;
  }

  std::shared_ptr<const Node> node_;
};

Expr operator-(const Expr& x);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr where(const Expr& condition, const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);                    // `a` wins a tie
Expr clamp(const Expr& x, const Expr& low, const Expr& high);  // a bound wins a tie

// The value of a function that has arguments.
double evaluate(Expr::Fn fn, std::span<const double> args);

// dy times the derivative of y, for each of y's first `inputs` inputs. A zero dy gives zero even
// where a slope is infinite, so that a batch's padding rows stay out of the gradient.
std::vector<Expr> gradients(const Expr& y, const Expr& dy, int inputs);

Expr activate(const Activation& function, const Expr& x);

}  // namespace fastnet::op
