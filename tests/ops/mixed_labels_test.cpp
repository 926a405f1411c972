// Costs under MixUp and CutMix.

#include "tests/ops/compare.h"
#include "tests/support/catch.h"

namespace fastnet::test {
namespace {

using Kind = op::Cost::Kind;

BACKEND_TEST(mixed_labels, "A mixed batch's loss and gradient are the mix of its two labellings'") {
  if (is_tf32(target)) return;
  constexpr int kClasses = 7;
  const auto costs = [](Graph& g, Value x) {
    g.cost({.smoothing = 0.1F}, g.softmax(x));
    g.cost({.kind = Kind::log}, g.relu(x, 0.125F));
    g.cost({.kind = Kind::softmax_cross}, g.softmax(x), g.label_one_hot(kClasses));
    g.cost({.kind = Kind::sigmoid_cross}, x, g.target({nn::kTargets}, {kClasses}));
  };
  const Chain chain = Chain({kClasses}).shift().batch(9).cost(costs, kClasses);
  const Program program = chain.program(Mode::train, {});
  Runner runner(target, program, chain.weights(), {.normalization = chain.normalization()});
  const HostBatch own = chain.make_batch(6, 1);
  HostBatch rolled = own;
  for (int n = 0; n < 6; ++n) rolled.samples[n].label = own.samples[(n + 5) % 6].label;
  HostBatch mixed = own;
  mixed.mixed_in = 0.75;

  const StepResult a = runner.step(own);
  const StepResult b = runner.step(rolled);
  const StepResult result = runner.step(mixed);
  CHECK(faults(target, chain, program, mixed, result).empty());
  std::vector<double> expected;
  for (size_t i = 0; i < a.gradient.size(); ++i) {
    expected.push_back(0.25 * a.gradient[i] + 0.75 * b.gradient[i]);
  }
  CHECK(relative_error(result.gradient, expected) < tolerance(target.precision, false));
  for (int i = 0; i < 4; ++i) {
    const double loss = 0.25 * a.report.scores[i].loss + 0.75 * b.report.scores[i].loss;
    CHECK(result.report.scores[i].loss == Approx(loss).epsilon(1e-4));
  }
  CHECK(result.report.scores[0].errors == b.report.scores[0].errors);
}

}  // namespace
}  // namespace fastnet::test
