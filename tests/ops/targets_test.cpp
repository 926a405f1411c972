// Named targets, the costs that read them, and batch norm with frozen statistics.

#include <cmath>

#include "fastnet/core/error.h"
#include "fastnet/ref/executor.h"
#include "fastnet/ref/finite_differences.h"
#include "tests/ops/compare.h"
#include "tests/support/catch.h"

namespace fastnet::test {
namespace {

using Kind = op::Cost::Kind;

constexpr Shape kOutputs{3};
const std::vector<float> kValues{1, 0, 0.25F, 0, 0, 1, 1, 1, 0, 0.5F, 0, 1, 0, 1, 1};
const std::vector<float> kWeights{2, 0.5F, 0, 1, 3};

Chain ending_in(const op::Cost& cost, const op::Target& target = {nn::kTargets}) {
  const auto add_cost = [=](Graph& g, Value x) {
    if (cost.kind == Kind::softmax_log) return g.cost(cost, g.softmax(x));
    g.cost(cost, x, g.target(target, kOutputs, Tensor::Element::wide));
  };
  return Chain({2, 3, 3}).dense(3).bias().cost(add_cost, 3);
}

HostBatch with_targets(HostBatch batch) {
  const size_t count = batch.samples.size();
  batch.targets = {{nn::kSampleWeight, {}, std::span(kWeights).first(count)},
                   {nn::kTargets, kOutputs, std::span(kValues).last(3 * count)}};
  return batch;
}

BACKEND_TEST(target_costs, "costs read the batch's targets and weights") {
  for (const Kind kind :
       {Kind::softmax_log, Kind::sigmoid_cross, Kind::squared_error, Kind::huber}) {
    for (const bool weighted : {false, true}) {
      const Chain chain =
          ending_in({.kind = kind, .positive_weight = 2, .delta = 0.5F, .weighted = weighted},
                    {nn::kTargets, {0, 0.125F, 0}, {1, 2, 1}});
      const Program program = chain.program(Mode::train);
      Runner runner(target, program, chain.weights(), {.normalization = chain.normalization()});
      for (const int count : {5, 3, 5, 1, 4, 2}) {  // more steps than may be in flight
        INFO("kind " << static_cast<int>(kind) << ", weighted " << weighted << ", " << count);
        const HostBatch batch = with_targets(chain.make_batch(count, count));
        CHECK(faults(target, chain, program, batch, runner.step(batch)).empty());
      }
    }
  }
}

TEST_CASE("the losses of targets have PyTorch's values") {
  const auto loss = [](const op::Cost& cost) {
    const Chain chain = ending_in(cost);
    const Program program = chain.program(Mode::train);
    std::vector<double> weights(program.params.size());
    const int64_t bias = program.params.params()[1].offset;
    weights[bias] = 2;
    weights[bias + 1] = -1;
    weights[bias + 2] = 0.75;
    return ref::run(program, weights, with_targets(chain.make_batch(1, 1)).view()).loss;
  };
  // Against the targets 0, 1, 1.
  CHECK(std::abs(loss({.kind = Kind::sigmoid_cross}) - 3.827061) < 1e-5);
  CHECK(loss({.kind = Kind::squared_error}) == 2.6875);
  CHECK(std::abs(loss({.kind = Kind::huber}) - 1.0104167) < 1e-6);
  CHECK(loss({.kind = Kind::squared_error, .weighted = true}) == 2 * 2.6875);
}

TEST_CASE("a target that the batch lacks is an error") {
  const Chain chain = ending_in({.kind = Kind::huber}, {"depth"});
  CHECK_THROWS_AS(
      ref::run(chain.program(Mode::test), chain.weights(), chain.make_batch(2, 1).view()), Error);
}

BACKEND_TEST(frozen_batch_norm, "a gradient passes through frozen batch-norm statistics") {
  for (const int rows : {1, 5}) {
    Chain chain({4, 3, 3});
    chain.batch(rows).shift();
    std::vector<Param> params;
    for (int i = 0; i < 4; ++i) {
      params.push_back(i < 2 ? chain.add_param("affine", 1, {4}, 0.5) : chain.add_state({4}, 2));
      chain.freeze();
    }
    chain.then([=](Graph& g, Value x) {
      return g.batch_norm(x, params[0], params[1], params[2], params[3], 0.01F);
    });
    check(target, "frozen", chain);

    const Program program = chain.program(Mode::train);
    std::vector<double> weights = chain.weights();
    const HostBatch batch = chain.make_batch(rows, 1);
    const ref::Step step = ref::run(program, weights, batch.view());
    CHECK(ref::gradient_error(program, weights, batch.view(), step, program.params.params()[0], 1) <
          ref::kGradientTolerance);
  }
}

}  // namespace
}  // namespace fastnet::test
