// Everything else is compared with the reference, so it is held to worked examples, and its
// gradients to finite differences.

#include <cmath>

#include "fastnet/core/random.h"
#include "fastnet/ref/executor.h"
#include "fastnet/ref/update.h"
#include "tests/support/catch.h"
#include "tests/support/chain.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

using Pool = op::Pool::Kind;
using Norm = op::Lrn::Kind;
using Cost = op::Cost::Kind;
using Values = std::vector<double>;

// One sample, whose pixels are 1, 2, 3 and so on.
HostBatch counting(Shape shape, Sample sample = {}) {
  HostBatch batch{.stored = shape, .samples = {sample}};
  for (int i = 1; i <= shape.size(); ++i) batch.pixels.push_back(static_cast<uint8_t>(i));
  return batch;
}

Values output_of(Chain chain, const HostBatch& batch, Values weights = {},
                 const Normalization& normalization = {}) {
  const Program program = chain.batch(1).program(Mode::test);
  weights.resize(program.params.size());
  return ref::run(program, weights, batch.view(), normalization)[program.outputs[0]];
}

// Compares the gradient with the loss's slope in a few random directions.
void check_gradient(const std::string& name, const Chain& chain) {
  const Program program = chain.program(Mode::train);
  const HostBatch batch = chain.make_batch(3, 1);
  Random random(1);
  Values weights = chain.weights();
  for (double& w : weights) w += 0.01 * random.normal();  // away from ties and kinks
  const auto run = [&](const Values& at) {
    return ref::run(program, at, batch.view(), chain.normalization());
  };
  const Values gradient = run(weights).gradient;
  for (int trial = 0; trial < 3; ++trial) {
    Values above = weights;
    Values below = weights;
    double rise = 0;
    for (int64_t i = 0; i < program.params.trained_size(); ++i) {
      const double step = 1e-7 * random.normal();
      above[i] += step;
      below[i] -= step;
      rise += 2 * step * gradient[i];
    }
    INFO(name);
    CHECK(rise != 0);
    CHECK(run(above).loss - run(below).loss == Approx(rise).epsilon(1e-5));
  }
}

}  // namespace

TEST_CASE("The reference crops, mirrors and then normalises") {
  const HostBatch batch = counting({1, 3, 3}, {.top = 1, .left = 1, .mirror = 1});
  CHECK(output_of(Chain({1, 2, 2}), batch) == Values{6, 5, 9, 8});
  CHECK(output_of(Chain({1, 2, 2}), batch, {}, {{1, 2, 3, 4}, {2}}) == Values{10, 6, 12, 8});
}

TEST_CASE("The reference's convolutions and pools give worked results") {
  const Chain image({1, 3, 3});
  const HostBatch batch = counting({1, 3, 3});
  CHECK(output_of(Chain(image).conv(1, square(2, 2)), batch, {1, 10, 100, 1000}) ==
        Values{5421, 603, 87, 9});
  CHECK(output_of(Chain(image).conv(1, {.size = {2, 2}, .dilation = {2, 2}}), batch,
                  {1, 10, 100, 1000}) == Values{9731});
  CHECK(output_of(Chain(image).conv(1, {square(1, 2), 1, true}), batch, {1, 2, 3, 4}) ==
        Values{1, 6, 21, 36});
  CHECK(output_of(Chain({4}).conv(2, {square(1), 2}), counting({4}), {1, 10, 100, 1000}) ==
        Values{21, 4300});
  CHECK(output_of(Chain(image).pool(Pool::average, square(2, 2)), batch) == Values{3, 4.5, 7.5, 9});
  CHECK(output_of(Chain(image).pool(Pool::max, square(2, 2, 1), {2, 2}), batch) ==
        Values{1, 3, 7, 9});
}

TEST_CASE("The reference's norms give worked results") {
  const auto normalised = [](Shape shape, Norm kind) {
    const Chain chain = Chain(shape).then([=](Graph& g, Value x) {
      return g.norm(x, {kind, 2, 1, 1, 1});
    });
    return output_of(chain, counting(shape));
  };
  const auto close = [](const Values& a, const Values& b) { return relative_error(a, b) < 1e-12; };
  CHECK(close(normalised({3}, Norm::channels), {1.0 / 2, 2.0 / 6, 3.0 / 14}));
  CHECK(close(normalised({3}, Norm::channel_blocks), {1.0 / 6, 2.0 / 6, 3.0 / 10}));
  CHECK(close(normalised({1, 2, 2}, Norm::spatial), {1.0 / 2, 2.0 / 6, 3.0 / 11, 4.0 / 31}));
  CHECK(close(normalised({1, 1, 3}, Norm::contrast), {1, 2 / 1.25, 3 / 1.5}));
}

TEST_CASE("The reference's batch norm observes the real rows' mean and unbiased variance") {
  const Program program = Chain({1, 2, 2}).batch_norm().program(Mode::train);
  const std::vector<ParamInfo>& params = program.params.params();
  const Values weights(program.params.size(), 1);
  const ref::Step step = ref::run(program, weights, counting({1, 2, 2}).view());
  CHECK(step.gradient[params[2].offset] == 2.5);
  CHECK(step.gradient[params[3].offset] == Approx(5.0 / 3));
  CHECK(step[program.outputs[0]][3] == Approx(1.5 / std::sqrt(1.25 + 0.01) + 1));
}

TEST_CASE("The reference scores a worked example") {
  const Program program = Chain({3}).classify(2).program(Mode::test);
  const ref::Step step = ref::run(program, {}, counting({3}, {.label = 1}).view());
  CHECK(step.loss == Approx(std::log(std::exp(1) + std::exp(2) + std::exp(3)) - 2));
  CHECK(step.report.scores[0].errors == 1);
  CHECK(step.report.scores[0].topk_errors == 0);
}

TEST_CASE("The reference's gradients match finite differences") {
  const Chain start = Chain({4, 5, 6}).shift();
  const Window window{.size = {3, 2}, .stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}};
  check_gradient("conv", Chain(start).conv(6, {window, 2}).bias().relu());
  check_gradient("local", Chain(start).conv(6, {window, 2, true}));
  check_gradient("dense",
                 Chain(start).dense(7).dropout(0.5F, 2).activate({Activation::Kind::drelu}));
  for (const Pool kind : {Pool::max, Pool::max_abs, Pool::average, Pool::sum}) {
    check_gradient("pool", Chain(start).pool(kind, square(3, 2, 1)));
  }
  for (const Norm kind : {Norm::channels, Norm::channel_blocks, Norm::spatial, Norm::contrast}) {
    for (const int size : {2, 3}) check_gradient("norm", Chain(start).norm(kind, size));
  }
  check_gradient("batch norm", Chain(start).batch_norm().activate({Activation::Kind::gelu}));
  check_gradient("silu", Chain(start).activate({Activation::Kind::silu}));
  check_gradient("joins", Chain(start).then([](Graph& g, Value x) {
    return g.softmax(g.concat({g.max(x, g.scale(x, -2)), x}, {8, 5, 6}));
  }));
  for (const Cost kind : {Cost::softmax_log, Cost::log, Cost::softmax_cross, Cost::binary_cross}) {
    const auto add_cost = [=](Graph& g, Value x) {
      const bool compares = kind == Cost::softmax_cross || kind == Cost::binary_cross;
      g.cost({kind, 0.5F, 1, 3, 0.1F}, g.softmax(x),
             compares ? g.scale(g.label_one_hot(6), 0.5F) : Value{});
    };
    check_gradient("cost", Chain({6}).shift().cost(add_cost, 6));
  }
}

TEST_CASE("The reference's update gives worked results") {
  const ParamLayout params(
      {{.row = {1}},
       {.row = {2}, .learning = {.constraint = {NormConstraint::Kind::exact, 0, 10}}},
       {.row = {1}, .is_state = true, .merge_rate = 0.25F}});
  const int64_t constrained = params.params()[1].offset;
  const int64_t state = params.params()[2].offset;
  Values gradient(params.size());
  ref::Optimizer optimizer{gradient, gradient};
  optimizer.weights[0] = 4;
  optimizer.velocity[0] = 2;
  optimizer.weights[constrained] = 3;
  optimizer.weights[constrained + 1] = 4;
  gradient[0] = 6;
  gradient[state] = 8;
  const std::vector<UpdateCoefficients> coefficients{{0.25F, 0.5F, -0.125F, 1, 0}, {}, {}};
  ref::update(params, {.coefficients = coefficients, .known_squared_norm = 36, .clip_norm = 3},
              gradient, optimizer);
  CHECK(optimizer.velocity[0] == 0.5);  // 0.5 * 2 - 0.125 * (6 / 2 + 0.25 * 4)
  CHECK(optimizer.weights[0] == 4.5);
  CHECK(optimizer.weights[constrained] == 6);
  CHECK(optimizer.weights[constrained + 1] == 8);
  CHECK(optimizer.weights[state] == 2);
}
