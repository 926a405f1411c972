// Softmax and the costs.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

using CostKind = op::Cost::Kind;
using Row = std::span<const double>;

double log_sum_exp(Row x) {
  const double largest = *std::ranges::max_element(x);  // subtracted so that exp() cannot overflow
  double sum = 0;
  for (const double value : x) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

double floored(double probability) { return std::max<double>(probability, op::kLeastProbability); }

struct Example {
  Row x;
  Row t;  // empty if the cost has no second input
  int label = 0;
};

Example example_of(const op::Cost& cost, const Call& call, int n) {
  const bool has_targets = call.in.size() > (cost.weighted ? 2U : 1U);
  return {call.in[0].row(n), has_targets ? call.in[1].row(n) : Row{}, call.samples[n].label};
}

double weight_of(const op::Cost& cost, const Call& call, int n) {
  return cost.weighted ? call.in.back()[n] : 1;
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// One element's share of an example's cost, and the cost's slope in that element.
struct Term {
  double loss = 0;
  double slope = 0;
};

std::vector<Term> terms_of(const op::Cost& cost, const Example& example) {
  const double log_sum = log_sum_exp(example.x);
  const double t_sum = std::accumulate(example.t.begin(), example.t.end(), 0.0);
  const auto size = static_cast<double>(example.x.size());
  const auto term = [&](int i) -> Term {
    const double x = example.x[i];
    const double hot = i == example.label ? 1 : 0;
    switch (cost.kind) {
      case CostKind::softmax_log: {
        const double t =
            (1.0 - cost.smoothing) * hot + cost.smoothing / static_cast<double>(example.x.size());
        return {t * (log_sum - x), std::exp(x - log_sum) - t};
      }
      case CostKind::log: return {-hot * std::log(floored(x)), -hot / floored(x)};
      case CostKind::softmax_cross:
        return {example.t[i] * (log_sum - x), t_sum * std::exp(x - log_sum) - example.t[i]};
      case CostKind::binary_cross: {
        const double yes = cost.positive_weight * example.t[i];
        const double no = 1 - example.t[i];
        return {-yes * std::log(floored(x)) - no * std::log(floored(1 - x)),
                no / floored(1 - x) - yes / floored(x)};
      }
      case CostKind::sigmoid_cross: {
        const double yes = cost.positive_weight * example.t[i];
        const double no = 1 - example.t[i];
        const double p = 1 / (1 + std::exp(-x));
        return {yes * softplus(-x) + no * softplus(x), no * p - yes * (1 - p)};
      }
      case CostKind::squared_error: {
        const double d = x - example.t[i];
        return {d * d / size, 2 * d / size};
      }
      case CostKind::huber: {
        const double d = x - example.t[i];
        if (std::abs(d) <= cost.delta) return {d * d / 2 / size, d / size};
        return {cost.delta * (std::abs(d) - cost.delta / 2) / size,
                std::copysign(cost.delta, d) / size};
      }
      case CostKind::squares: return {x * x, 2 * x};
      case CostKind::value: break;
    }
    return {x, 1};
  };
  std::vector<Term> terms(example.x.size());
  for (int i = 0; i < std::ssize(terms); ++i) terms[i] = term(i);
  return terms;
}

double top_k_error(Row scores, int64_t own, int k) {
  const auto at_least = std::ranges::count_if(scores, [&](double s) { return s >= scores[own]; });
  return std::isnan(scores[own]) || at_least - 1 >= k ? 1 : 0;
}

// Top-1, top-5 and top-k.
std::array<double, 3> errors_of(const op::Cost& cost, const Example& example) {
  const auto ranked = [&](Row scores, int64_t own) {
    return std::array{top_k_error(scores, own, 1), top_k_error(scores, own, 5),
                      top_k_error(scores, own, cost.top_k)};
  };
  const auto [x, t, label] = example;
  if (cost.kind == CostKind::softmax_log || cost.kind == CostKind::log) return ranked(x, label);
  if (cost.kind == CostKind::softmax_cross)
    return ranked(x, std::ranges::max_element(t) - t.begin());
  if (cost.kind == CostKind::value && !t.empty()) return ranked(t, label);
  double wrong = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (cost.kind == CostKind::binary_cross && (x[i] > 0.5) != (t[i] > 0.5)) ++wrong;
    if (cost.kind == CostKind::sigmoid_cross && (x[i] > 0) != (t[i] > 0.5)) ++wrong;
  }
  return {wrong / static_cast<double>(x.size()), 0, 0};
}

}  // namespace

void compute(const op::Softmax& /*op*/, const Call& call) {
  for (int64_t n = 0; n < call.in[0].rows; ++n) {
    const Row x = call.in[0].row(n);
    const double log_sum = log_sum_exp(x);
    for (size_t i = 0; i < x.size(); ++i) call.out[0].row(n)[i] = std::exp(x[i] - log_sum);
  }
}

void compute(const op::SoftmaxGrad& /*op*/, const Call& call) {
  for (int64_t n = 0; n < call.in[0].rows; ++n) {
    const Row dy = call.in[0].row(n);
    const Row y = call.in[1].row(n);
    const double mean = std::inner_product(dy.begin(), dy.end(), y.begin(), 0.0);
    for (size_t i = 0; i < y.size(); ++i) call.out[0].row(n)[i] = y[i] * (dy[i] - mean);
  }
}

void compute(const op::Cost& op, const Call& call) {
  for (int n = 0; n < call.count(); ++n) {
    const Example example = example_of(op, call, n);
    const auto score = call.out[0].row(n);
    for (const Term& term : terms_of(op, example)) score[0] += term.loss;
    score[0] *= weight_of(op, call, n);
    std::ranges::copy(errors_of(op, example), score.begin() + 1);
  }
}

void compute(const op::CostGrad& op, const Call& call) {
  for (int n = 0; n < call.count(); ++n) {
    const std::vector<Term> terms = terms_of(op.cost, example_of(op.cost, call, n));
    const double weight = op.cost.coefficient * weight_of(op.cost, call, n);
    for (size_t i = 0; i < terms.size(); ++i) {
      call.out[0].row(n)[i] = weight * terms[i].slope / call.count();
    }
  }
}

}  // namespace fastnet::ref
