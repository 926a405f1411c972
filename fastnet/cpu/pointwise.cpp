#include <algorithm>
#include <array>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/partial_sums.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/graph/dropout.h"

namespace fastnet::cpu {
namespace {

// y[i] = function(inputs[i]...)
template <class Function, class... Inputs>
void transform(int64_t size, float* y, Function function, Inputs... inputs) {
  vector_loop(size, [=](int64_t i) { y[i] = function(inputs[i]...); });
}

template <class Function>
Stage unary(const Site& site, Function function) {
  return {[=, size = site.out_size()](const Row& row) {
    transform(size, row.out(), function, row.in(0));
  }};
}

template <class Function>
Stage binary(const Site& site, Function function) {
  return {[=, size = site.out_size()](const Row& row) {
    transform(size, row.out(), function, row.in(0), row.in(1));
  }};
}

// Calls make(f), where f() gives `function` with its kind as a constant, if that makes one vector
// loop. The other kinds need the maths library, whose vector forms the evaluator calls.
template <class Make>
Stage specialised(Activation function, const Site& site, Make make) {
  using Kind = Activation::Kind;
  const float a = function.a;
  const float b = function.b;
  switch (function.kind) {
    case Kind::abs: return make([] { return Activation{Kind::abs}; });
    case Kind::square: return make([] { return Activation{Kind::square}; });
    case Kind::brelu: return make([=] { return Activation{Kind::brelu, a}; });
    case Kind::linear: return make([=] { return Activation{Kind::linear, a, b}; });
    case Kind::leaky_relu: return make([=] { return Activation{Kind::leaky_relu, a}; });
    case Kind::hardtanh: return make([=] { return Activation{Kind::hardtanh, a, b}; });
    case Kind::hardswish: return make([] { return Activation{Kind::hardswish}; });
    default: return make_elementwise_stage(site);
  }
}

void add_bias(const float* x, const float* b, int64_t period, int64_t size, float* y) {
  vectorised([=](auto /*lanes*/) {
    for (int64_t start = 0; start < size; start += period) {
      for_each_block(period, [=](auto width, int64_t c) {
        for_each_lane(width, [=](int64_t i) { y[start + c + i] = x[start + c + i] + b[c + i]; });
      });
    }
  });
}

void add_to_bias_sums(const float* dy, int64_t period, int64_t size, float* db) {
  vectorised([=](auto /*lanes*/) {
    for_each_block(period, [=](auto width, int64_t c) {
      std::array<float, width> sum{};
      for (int64_t start = c; start < size; start += period) {
        for_each_lane(width, [&](int64_t i) { sum[i] += dy[start + i]; });
      }
      for_each_lane(width, [&](int64_t i) { db[c + i] += sum[i]; });
    });
  });
}

void drop(op::Dropout dropout, uint64_t key, const float* x, int64_t size, float* y) {
  vector_loop(size, [=](int64_t i) {
    y[i] = dropout_keeps(key, i, dropout.keep) ? x[i] * dropout.scale : 0;
  });
}

}  // namespace

Stage make_stage(const op::Bias& /*bias*/, const Site& site) {
  const int64_t period = site.context.program[site.op.inputs[1]].size();
  return {[=, size = site.out_size()](const Row& row) {
    add_bias(row.in(0), row.in(1), period, size, row.out());
  }};
}

Stage make_stage(const op::BiasGrad& /*grad*/, const Site& site) {
  const int64_t period = site.context.program[site.op.outputs[0]].size();
  const int64_t size = site.in_shape().size();
  const PartialSums sums(site.workspace, period);
  float* db = site.output(0);
  return {
      .run = [=](const Row& row) { add_to_bias_sums(row.in(0), period, size, sums.of(row.part)); },
      .before = [=] { sums.clear(); },
      .after = [=] { std::copy_n(sums.total(), period, db); }};
}

Stage make_stage(const op::Relu& relu, const Site& site) {
  return unary(site, [floor = relu.floor](float x) { return x < floor ? floor : x; });
}

Stage make_stage(const op::ReluGrad& grad, const Site& site) {
  return binary(site, [floor = grad.floor](float dy, float y) { return y > floor ? dy : 0; });
}

Stage make_stage(const op::Activate& activate, const Site& site) {
  return specialised(activate.function, site, [&](auto function) {
    return unary(site, [=](float x) { return function().value(x); });
  });
}

Stage make_stage(const op::ActivateGrad& grad, const Site& site) {
  return specialised(grad.function, site, [&](auto function) {
    return binary(site, [=](float dy, float x) { return function().gradient(x, dy); });
  });
}

Stage make_stage(const op::Dropout& dropout, const Site& site) {
  return {[dropout, size = site.out_size(), &batch = site.context.batch](const Row& row) {
    const uint64_t key = dropout_key(batch.info.key, batch.samples[row.index].id, dropout.salt);
    drop(dropout, key, row.in(0), size, row.out());
  }};
}

Stage make_stage(const op::Sum& sum, const Site& site) {
  return {[coefficients = sum.coefficients, size = site.out_size()](const Row& row) {
    float* y = row.out();
    transform(
        size, y, [c = coefficients[0]](float x) { return c * x; }, row.in(0));
    for (size_t k = 1; k < coefficients.size(); ++k) {
      const auto add = [c = coefficients[k]](float total, float x) { return total + c * x; };
      transform(size, y, add, y, row.in(k));
    }
  }};
}

}  // namespace fastnet::cpu
