#include "tests/ops/compare.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

// relu(bn(x) + shortcut), where the shortcut may have a batch norm of its own.
Chain residual(Chain chain, bool shortcut_first, bool shortcut_norm) {
  const Chain::Link main = chain.batch_norm_link();
  const Chain::Link side = shortcut_norm ? chain.batch_norm_link() : Chain::Link{};
  chain.then([=](Graph& g, Value x) {
    Value shortcut = g.dropout(x, 0.5F, 2);
    const Value y = main(g, x);
    if (side) shortcut = side(g, shortcut);
    return g.sum(shortcut_first ? std::vector{shortcut, y} : std::vector{y, shortcut}, {1, 1});
  });
  return chain.relu().rough();
}

}  // namespace

BACKEND_TEST(batch_norm, "Batch norms match the reference") {
  if (is_tf32(target)) return;
  for (const Shape shape : {Shape{32, 6, 7}, Shape{8, 9, 4}, Shape{11, 5, 5}, Shape{520, 2, 2}}) {
    const Chain start = Chain(shape).shift();
    const auto run = [&](const std::string& name, Chain chain) {
      // Without the last shift, dy would be nearly linear in x, and so would mostly cancel.
      chain.shift(1);
      check(target, name + " " + to_string(shape), chain);
      check(target, name + " " + to_string(shape) + ", test mode", chain, Mode::test);
    };
    run("bn", Chain(start).batch_norm().dropout(0.5F, 2));
    run("bn + relu", Chain(start).batch_norm().relu());
    run("bn + relu + pool",
        Chain(start).batch_norm().relu().pool(op::Pool::Kind::max, square(3, 2, 1)).rough());
    run("bn + silu", Chain(start).batch_norm().activate({Activation::Kind::silu}));
    run("bn + sum + relu", residual(start, false, false));
    run("bn + sum + relu, shortcut first", residual(start, true, false));
    run("two bns + sum + relu", residual(start, false, true));
    run("two bns + sum + relu, shortcut first", residual(start, true, true));
    run("two blocks", residual(residual(start, false, true), true, false));
    Chain weighted = start;
    const Chain::Link norm = weighted.batch_norm_link();
    run("weighted sum", weighted.then([=](Graph& g, Value x) {
      const Value shortcut = g.dropout(x, 0.5F, 2);
      return g.sum({shortcut, norm(g, x)}, {2, -0.5F});
    }));
  }
  check(target, "flat", Chain({24}).shift().relu().batch_norm().relu().shift(1).batch(37));
  check(target, "large", Chain({16, 40, 37}).shift().batch_norm().relu().shift(1).batch(9));
  check(target, "first in the network", Chain({8, 4, 5}).batch_norm().relu());
  check(target, "one value a channel", Chain({8}).batch_norm().batch(1));
  check(target, "after a convolution",
        Chain({16, 9, 8}).shift().conv(32, square(3, 1, 1)).batch_norm().relu().shift(1).rough());
  if (target.precision != Precision::fp32) return;
  const Activation far_off{Activation::Kind::linear, 1, 36};
  check(target, "a mean 30 deviations from zero",
        Chain({16, 20, 20}).shift().activate(far_off).batch_norm().dropout(0.5F, 2).shift(1));
}
