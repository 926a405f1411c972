#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "fastnet/core/error.h"
#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/softmax.h"

namespace fastnet::cpu {
namespace {

using Kind = op::Cost::Kind;
using Floats = std::span<const float>;

struct Example {
  Floats x;
  Floats t;  // empty if the cost has no second input
  int label = 0;
  float weight = 1;

  // The label, as an index into `scores`.
  int64_t own(Floats scores) const {
    if (label >= 0 && label < std::ssize(scores)) return label;
    throw Error(fmt::format("the label {} is not one of {} classes", label, scores.size()));
  }
};

float floored(float probability) { return std::max(probability, op::kLeastProbability); }

// ln(1 + e^x), which is -ln sigmoid(-x), without overflow.
float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

template <class Term>
float sum_over(Floats x, Term term) {
  double sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum += term(i);
  return static_cast<float>(sum);
}

float log_sum_exp(Floats x) {
  const float largest = std::ranges::max(x);
  return largest + std::log(sum_over(x, [&](size_t i) { return std::exp(x[i] - largest); }));
}

Score ranked(float loss, Floats scores, int64_t own, int top_k) {
  const auto rivals = std::ranges::count_if(scores, [&](float s) { return s >= scores[own]; }) - 1;
  const auto error = [&](int k) { return std::isnan(scores[own]) || rivals >= k ? 1.0F : 0.0F; };
  return {loss, error(1), error(5), error(top_k)};
}

Score score(const op::Cost& cost, const Example& example) {
  const Floats x = example.x;
  const Floats t = example.t;
  switch (cost.kind) {
    case Kind::softmax_log: {
      float target = x[example.own(x)];
      if (cost.smoothing != 0) {
        const float mean =
            sum_over(x, [&](size_t i) { return x[i]; }) / static_cast<float>(x.size());
        target += cost.smoothing * (mean - target);
      }
      return ranked(log_sum_exp(x) - target, x, example.label, cost.top_k);
    }
    case Kind::log:
      return ranked(-std::log(floored(x[example.own(x)])), x, example.label, cost.top_k);
    case Kind::softmax_cross: {
      const float log_sum = log_sum_exp(x);
      const float loss = sum_over(x, [&](size_t i) { return t[i] * (log_sum - x[i]); });
      return ranked(loss, x, std::ranges::max_element(t) - t.begin(), cost.top_k);
    }
    case Kind::binary_cross: {
      const float loss = sum_over(x, [&](size_t i) {
        return -cost.positive_weight * t[i] * std::log(floored(x[i])) -
               (1 - t[i]) * std::log(floored(1 - x[i]));
      });
      const float wrong = sum_over(x, [&](size_t i) { return (x[i] > 0.5F) != (t[i] > 0.5F); });
      return {loss, wrong / static_cast<float>(x.size())};
    }
    case Kind::sigmoid_cross: {
      const float loss = sum_over(x, [&](size_t i) {
        return cost.positive_weight * t[i] * softplus(-x[i]) + (1 - t[i]) * softplus(x[i]);
      });
      const float wrong = sum_over(x, [&](size_t i) { return (x[i] > 0) != (t[i] > 0.5F); });
      return {loss, wrong / static_cast<float>(x.size())};
    }
    case Kind::squared_error:
      return {sum_over(x, [&](size_t i) { return (x[i] - t[i]) * (x[i] - t[i]); }) /
              static_cast<float>(x.size())};
    case Kind::huber: {
      const float loss = sum_over(x, [&](size_t i) {
        const float slope = std::clamp(x[i] - t[i], -cost.delta, cost.delta);
        return slope * (x[i] - t[i] - slope / 2);
      });
      return {loss / static_cast<float>(x.size())};
    }
    case Kind::squares: return {sum_over(x, [&](size_t i) { return x[i] * x[i]; })};
    case Kind::value: break;
  }
  const float loss = sum_over(x, [&](size_t i) { return x[i]; });
  return t.empty() ? Score{loss} : ranked(loss, t, example.own(t), cost.top_k);
}

// The gradient of one example's cost. `dx` starts as zeros.
void find_slopes(const op::Cost& cost, const Example& example, float* dx) {
  const Floats x = example.x;
  const Floats t = example.t;
  const int64_t size = std::ssize(x);
  switch (cost.kind) {
    case Kind::softmax_log:
      softmax(x.data(), size, dx);
      dx[example.own(x)] -= 1 - cost.smoothing;
      for (int64_t i = 0; i < size; ++i) dx[i] -= cost.smoothing / static_cast<float>(size);
      break;
    case Kind::log: dx[example.own(x)] = -1 / floored(x[example.own(x)]); break;
    case Kind::softmax_cross: {
      softmax(x.data(), size, dx);
      const float total = sum_over(t, [&](size_t i) { return t[i]; });
      for (int64_t i = 0; i < size; ++i) dx[i] = total * dx[i] - t[i];
      break;
    }
    case Kind::binary_cross:
      for (int64_t i = 0; i < size; ++i) {
        dx[i] = (1 - t[i]) / floored(1 - x[i]) - cost.positive_weight * t[i] / floored(x[i]);
      }
      break;
    case Kind::sigmoid_cross:
      for (int64_t i = 0; i < size; ++i) {
        const float p = 1 / (1 + std::exp(-x[i]));
        dx[i] = (1 - t[i]) * p - cost.positive_weight * t[i] * (1 - p);
      }
      break;
    case Kind::squared_error:
      for (int64_t i = 0; i < size; ++i) dx[i] = 2 * (x[i] - t[i]) / static_cast<float>(size);
      break;
    case Kind::huber:
      for (int64_t i = 0; i < size; ++i) {
        dx[i] = std::clamp(x[i] - t[i], -cost.delta, cost.delta) / static_cast<float>(size);
      }
      break;
    case Kind::squares: std::ranges::transform(x, dx, [](float value) { return 2 * value; }); break;
    case Kind::value: std::fill_n(dx, size, 1.0F); break;
  }
}

// Gives a function from a Row to its Example.
auto example_reader(const op::Cost& cost, const Site& site) {
  const size_t last = site.op.inputs.size() - 1;
  const size_t x_size = site.in_shape().size();
  const size_t t_size = last > (cost.weighted ? 1U : 0U) ? site.in_shape(1).size() : 0;
  return [=, weighted = cost.weighted, &batch = site.context.batch](const Row& row) {
    return Example{{row.in(0), x_size},
                   {t_size > 0 ? row.in(1) : nullptr, t_size},
                   batch.samples[row.index].label,
                   weighted ? *row.in(last) : 1};
  };
}

}  // namespace

Stage make_stage(const op::Cost& cost, const Site& site) {
  return {
      [cost, example = example_reader(cost, site), &batch = site.context.batch](const Row& row) {
        *row.out<Score>() = row.index < batch.info.count ? score(cost, example(row)) : Score{};
        row.out<Score>()->loss *= example(row).weight;
      }};
}

Stage make_stage(const op::CostGrad& grad, const Site& site) {
  return {[cost = grad.cost, example = example_reader(grad.cost, site), size = site.out_size(),
           &batch = site.context.batch](const Row& row) {
    const std::span dx(row.out(), size);
    std::ranges::fill(dx, 0.0F);
    if (row.index >= batch.info.count) return;
    find_slopes(cost, example(row), dx.data());
    const float weight =
        example(row).weight * cost.coefficient / static_cast<float>(batch.info.count);
    for (float& slope : dx) slope *= weight;
  }};
}

}  // namespace fastnet::cpu
