// The ops that multiply no matrices, and chains of all kinds, against the reference executor.

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "fastnet/core/error.h"
#include "tests/ops/compare.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

using Pool = op::Pool::Kind;
using Norm = op::Lrn::Kind;
using Cost = op::Cost::Kind;
using Neuron = Activation::Kind;

const std::vector<std::pair<std::string, Pool>> kPools{
    {"max", Pool::max}, {"max_abs", Pool::max_abs}, {"average", Pool::average}, {"sum", Pool::sum}};
const std::vector<std::pair<std::string, Norm>> kNorms{{"channels", Norm::channels},
                                                       {"channel_blocks", Norm::channel_blocks},
                                                       {"spatial", Norm::spatial},
                                                       {"contrast", Norm::contrast}};

size_t bytes_of(const RawTensor& x) { return x.rows * x.shape.size() * size_of(x.type); }

// y = x as a custom op. Tests are not built with nvcc, so on a GPU it asks the driver to copy.
op::Custom custom_copy() {
  return {.name = "copy",
          .cpu =
              [](const KernelArgs& args) {
                std::memcpy(args.outputs[0].data, args.inputs[0].data, bytes_of(args.inputs[0]));
              },
          .cuda =
              [](const KernelArgs& args) {
                static const auto copy = reinterpret_cast<int (*)(void*, void*, size_t, void*)>(
                    dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2"));
                const RawTensor& x = args.inputs[0];
                if (copy(args.outputs[0].data, x.data, bytes_of(x), args.stream) != 0) {
                  throw Error("cuMemcpyDtoDAsync failed");
                }
              }};
}

Value copy_of(Graph& g, Value x) { return g.custom(custom_copy(), {x}, {g.tensor(x)})[0]; }

}  // namespace

BACKEND_TEST(pointwise, "Elementwise ops match the reference") {
  if (is_tf32(target)) return;
  for (const Shape shape : {Shape{16, 5, 4}, Shape{7, 3, 5}, Shape{1031}}) {
    const Chain start = Chain(shape).shift();
    const auto run = [&](const std::string& name, const Chain& chain) {
      check(target, name + " " + to_string(shape), chain);
    };
    run("bias", Chain(start).bias());
    run("relu", Chain(start).relu());
    run("relu with a floor", Chain(start).bias().relu(-0.5F));
    run("dropout", Chain(start).dropout(0.7F, 2));
    run("two dropouts", Chain(start).dropout(0.5F, 1).relu().dropout(0.5F, 2));
    run("sum", Chain(start).then([](Graph& g, Value x) {
      return g.sum({x, g.relu(x), g.dropout(x, 0.5F, 1)}, {0.5F, -2, 1});
    }));
    run("sum of 11", Chain(start).then([](Graph& g, Value x) {
      return g.sum(std::vector(11, x), std::vector(11, 0.25F));
    }));
    run("max", Chain(start).then([](Graph& g, Value x) {
      return g.max(g.relu(x, -1), g.dropout(x, 0.5F, 2));  // ties where x <= 0 is dropped to 0
    }));
    // The second shift varies dy, whose mean a softmax takes away.
    const auto softmax = [](Graph& g, Value x) { return g.softmax(x); };
    run("softmax", Chain(start).then({static_cast<int>(shape.size())}, softmax).shift(1));
  }
  check(target, "bias over many pixels", Chain({6, 50, 41}).bias().batch(9));
  check(target, "softmax of large values",
        Chain({12}).shift().then([](Graph& g, Value x) { return g.softmax(g.scale(x, 64)); }),
        Mode::test);
}

BACKEND_TEST(activate, "Neuron functions match the reference") {
  if (is_tf32(target)) return;
  const std::vector<Activation> functions{{Neuron::logistic},
                                          {Neuron::softrelu},
                                          {Neuron::abs},
                                          {Neuron::square},
                                          {Neuron::brelu, 1},
                                          {Neuron::log, 4},
                                          {Neuron::tanh, 1.5F, -0.5F},
                                          {Neuron::drelu, 0.5F},
                                          {Neuron::linear, -2, 0.5F},
                                          {Neuron::gelu},
                                          {Neuron::leaky_relu, 0.25F},
                                          {Neuron::elu, 0.5F},
                                          {Neuron::hardtanh, -0.5F, 1},
                                          {Neuron::hardsigmoid},
                                          {Neuron::hardswish},
                                          {Neuron::mish},
                                          {Neuron::gelu_tanh},
                                          {Neuron::silu}};
  for (const Activation& function : functions) {
    const std::string name = "neuron " + std::to_string(static_cast<int>(function.kind));
    check(target, name, Chain({7, 3, 5}).shift().activate(function));
    check(target, name + " after a bias", Chain({16, 4, 4}).bias().activate(function));
  }
  check(target, "sqrt", Chain({7, 3, 5}).shift().relu().activate({Neuron::sqrt}));
}

BACKEND_TEST(gather, "Gathers match the reference") {
  if (is_tf32(target)) return;
  const Chain start = Chain({4, 3, 5}).shift();
  check(target, "reshape", Chain(start).then([](Graph& g, Value x) {
    return g.reshape(x, {5, 6, 2});
  }));
  check(target, "repeats and holes", Chain(start).then([](Graph& g, Value x) {
    return g.gather(x, {59, -1, 3, 3, 3, 0, 17, -1, 59, 20, 21, 22}, {2, 3, 2});
  }));
  check(target, "concat", Chain(start).then([](Graph& g, Value x) {
    return g.concat({x, g.relu(x)}, {8, 3, 5});
  }));
}

BACKEND_TEST(pool, "Pools match the reference") {
  if (is_tf32(target)) return;
  for (const auto& [kind_name, kind] : kPools) {
    for (const int channels : {32, 8, 5}) {
      const std::string name = fmt::format("{} pool of {} channels, ", kind_name, channels);
      const Chain start = Chain({channels, 10, 13}).shift();
      const Window oblong{.size = {2, 4}, .stride = {3, 1}, .padding = {0, 1}};
      check(target, name + "3x3 by 2", Chain(start).pool(kind, square(3, 2)));
      check(target, name + "2x2", Chain(start).pool(kind, square(2, 2)));
      check(target, name + "early start", Chain(start).pool(kind, square(3, 2, 1), {6, 7}));
      check(target, name + "late start", Chain(start).pool(kind, square(3, 2, -2), {3, 6}));
      check(target, name + "oblong", Chain(start).pool(kind, oblong));
      check(target, name + "test mode", Chain(start).pool(kind, square(3, 2)), Mode::test);
    }
    check(target, kind_name + " pool of 17x17", Chain({8, 18, 17}).shift().pool(kind, square(17)));
  }
}

BACKEND_TEST(norm, "Norms match the reference") {
  if (is_tf32(target)) return;
  for (const auto& [kind_name, kind] : kNorms) {
    for (const Shape shape : {Shape{32, 6, 5}, Shape{96, 3, 4}, Shape{7, 4, 9}}) {
      for (const int size : {3, 4, 5, 9}) {
        check(target, fmt::format("{} norm of {} on {}", kind_name, size, to_string(shape)),
              Chain(shape).shift().norm(kind, size, size == 4 ? 0.6F : 0.75F));
      }
    }
    check(target, kind_name + " norm of 1", Chain({8, 3, 3}).shift().norm(kind, 1, 0.5F));
    check(target, kind_name + " norm of a large image", Chain({16, 40, 37}).shift().norm(kind, 3));
  }
}

BACKEND_TEST(cost, "Costs match the reference") {
  if (is_tf32(target)) return;
  for (const int classes : {2, 10, 1000}) {
    const auto run = [&](const std::string& name, const std::function<void(Graph&, Value)>& costs) {
      check(target, fmt::format("{}, {} classes", name, classes),
            Chain({classes}).shift().batch(37).cost(costs, classes));
    };
    const auto logistic = [](Graph& g, Value x) { return g.activate(x, {Neuron::logistic}); };
    run("softmax_log",
        [](Graph& g, Value x) { g.cost({.coefficient = 0.5F, .top_k = 3}, g.softmax(x)); });
    run("smoothed softmax_log",
        [](Graph& g, Value x) { g.cost({.smoothing = 0.3F}, g.softmax(x)); });
    run("softmax_log of probabilities that underflow",
        [](Graph& g, Value x) { g.cost({}, g.softmax(g.scale(x, 64))); });
    run("log",
        [](Graph& g, Value x) { g.cost({.kind = Cost::log, .top_k = 2}, g.relu(x, 0.125F)); });
    run("log of zero", [](Graph& g, Value x) { g.cost({.kind = Cost::log}, g.relu(x)); });
    run("softmax_cross", [=](Graph& g, Value x) {
      const Value t = g.activate(g.label_one_hot(classes), {Neuron::linear, 0.5F, 1.0F / 256});
      g.cost({.kind = Cost::softmax_cross, .top_k = 2}, g.softmax(x), t);
    });
    run("binary_cross", [=](Graph& g, Value x) {
      g.cost({.kind = Cost::binary_cross, .positive_weight = 3}, logistic(g, x),
             g.label_one_hot(classes));
    });
    run("value", [](Graph& g, Value x) { g.cost({.kind = Cost::value}, g.relu(x)); });
    run("value with scores",
        [](Graph& g, Value x) { g.cost({.kind = Cost::value, .top_k = 4}, g.relu(x), x); });
    run("several costs", [](Graph& g, Value x) {
      g.cost({.kind = Cost::squares, .coefficient = 0}, x);
      g.cost({.coefficient = 2}, g.softmax(x));
      g.cost({.kind = Cost::squares, .coefficient = 0.01F}, g.relu(x));
    });
  }
  const auto regress = [](Graph& g, Value x) {
    g.cost({.kind = Cost::squares}, g.sum({x, g.label_number()}, {1, -1}));
  };
  check(target, "regression", Chain({1}).shift().cost(regress, 9));
  check(target, "classes in an image", Chain({4, 2, 3}).shift().classify());
  check(target, "test mode", Chain({10}).shift().batch(300).classify(2), Mode::test);
}

BACKEND_TEST(params, "Custom ops, state and unusual parameters match the reference") {
  if (is_tf32(target)) return;
  check(target, "custom op",
        Chain({7, 3, 5})
            .shift()
            .then([](Graph& g, Value x) {
              const Value y = copy_of(g, x);
              g.set_gradient(
                  y, {x}, [](Graph& graph, Value dy) { return std::vector{copy_of(graph, dy)}; });
              return y;
            })
            .bias()
            .relu());

  Chain observing({8, 3, 5});
  const Param seen = observing.add_state({8});
  const Param held = observing.add_state({5});
  check(target, "observed state", observing.shift().then([=](Graph& g, Value x) {
    g.observe(seen, g.sum_to(g.relu(x), seen));
    g.observe(held, copy_of(g, g.param(held)));
    return x;
  }));

  Chain reading({8, 3, 5});
  const Param mean = reading.add_state({8});
  check(target, "state as a bias", reading.then([=](Graph& g, Value x) { return g.bias(x, mean); }),
        Mode::test);

  Chain sharing({16});
  const Param w = sharing.add_param("matrix", 16, {16});
  check(target, "shared weights", sharing.then([=](Graph& g, Value x) {
    return g.dense(g.dense(x, w), {w.index, 0.5F});
  }));

  check(target, "frozen layers", Chain({16}).dense(16).freeze().bias().dense(16).freeze().bias());
  check(target, "frozen bias", Chain({16, 9, 8}).conv(32, square(3, 1, 1)).bias().freeze().relu());
}

BACKEND_TEST(fused, "Chains that get fused match the reference") {
  if (is_tf32(target)) return;
  const std::vector<Chain> convs{Chain({16, 9, 8}).shift().conv(32, square(3, 1, 1)).bias(),
                                 Chain({5, 7, 9}).shift().conv(11, square(3)).bias()};
  for (const Chain& conv : convs) {
    for (const auto& [pool_name, pool] : {kPools[0], kPools[2]}) {
      const std::string name =
          fmt::format("conv to {}, {} pool", to_string(conv.shape()), pool_name);
      Chain pooled = Chain(conv).relu().pool(pool, square(3, 2));
      Chain early = Chain(conv).pool(pool, square(3, 2)).relu().rough();
      check(target, name, pooled);
      check(target, name + " of 2x2", Chain(conv).relu().pool(pool, square(2, 2)));
      check(target, name + " before relu", early);
      check(target, name + ", dropout", Chain(pooled).dropout(0.5F, 2));
      for (const auto& [norm_name, norm] : kNorms) {
        check(target, fmt::format("{}, {} norm", name, norm_name),
              Chain(pooled).norm(norm, norm == Norm::channels ? 5 : 3));
      }
      check(target, name + " before relu, spatial norm", early.norm(Norm::spatial, 3));
      check(target, name + ", test mode", pooled.norm(Norm::channels, 5), Mode::test);
    }
    check(target, "norm before pool",
          Chain(conv).relu().norm(Norm::channels, 5).pool(Pool::max, square(3, 2)).rough());
    check(target, "a chain that is read in its middle", Chain(conv).then([](Graph& g, Value x) {
      return g.sum({g.relu(x), x}, {1, 0.5F});
    }));
  }
  check(target, "first conv, pool",
        Chain({1, 9, 14}).conv(16, square(3, 1, 1)).bias().relu().pool(Pool::max, square(2, 2)));
}

BACKEND_TEST(network, "Whole networks match the reference") {
  Chain net({3, 12, 10});
  net.conv(32, square(5, 1, 2)).bias().pool(Pool::max, square(3, 2)).relu().norm(Norm::spatial, 3);
  net.conv(32, square(3, 1, 1)).bias().relu().conv(32, square(3, 1, 1)).bias().relu();
  net.pool(Pool::average, square(3, 2)).norm(Norm::channels, 5);
  net.dense(64).bias().dropout(0.5F, 1).relu().dense(10).bias().classify().batch(16).rough();
  check(target, "training", net);
  check(target, "testing", net, Mode::test);
}
