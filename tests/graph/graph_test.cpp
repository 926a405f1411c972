#include "fastnet/graph/graph.h"

#include <algorithm>

#include "fastnet/graph/passes/fusion.h"
#include "tests/support/catch.h"

namespace fastnet {
namespace {

using Names = std::vector<std::string>;

constexpr op::Pool kHalve{op::Pool::Kind::max, {.size = {2, 2}, .stride = {2, 2}}};

// A 1x1 convolution and its bias.
Graph start(Mode mode, bool frozen = false) {
  return {mode, 2,
          ParamLayout(
              {{.name = "w", .rows = 3, .row = {3}, .frozen = frozen}, {.name = "b", .row = {3}}})};
}

Value biased_conv(Graph& g) { return g.bias(g.conv(g.image({3, 4, 4}), {0}, {}, {3, 4, 4}), {1}); }

void finish_with_pool(Graph& g, Value x, const op::Pool& pool = kHalve) {
  g.cost({.kind = op::Cost::Kind::squares}, g.pool(x, pool, {3, 2, 2}));
}

Program finish(Graph copy, const Passes& passes = {}) { return std::move(copy).finish(passes); }

Names op_names(const std::vector<Op>& ops) {
  Names names(ops.size());
  std::ranges::transform(ops, names.begin(), &Op::name);
  return names;
}

TEST_CASE("the backward pass has only the ops that a parameter needs") {
  Graph g = start(Mode::train);
  finish_with_pool(g, g.relu(biased_conv(g)));
  CHECK(op_names(finish(g, {.pool_first = false}).ops) ==
        Names{"image", "conv", "bias", "relu", "pool", "cost", "cost_grad", "pool_grad",
              "relu_grad", "bias_grad", "conv_weight_grad"});
}

TEST_CASE("a frozen parameter gets no gradient") {
  Graph g = start(Mode::train, true);
  finish_with_pool(g, biased_conv(g));
  CHECK(op_names(finish(g).ops) ==
        Names{"image", "conv", "pool", "bias", "cost", "cost_grad", "bias_grad"});
}

TEST_CASE("a max pool moves ahead of the bias and ReLU") {
  Graph g = start(Mode::test);
  const Value x = g.relu(biased_conv(g));

  SECTION("when it is their only reader") {
    finish_with_pool(g, x);
    const Program program = finish(g);
    CHECK(op_names(program.ops) == Names{"image", "conv", "pool", "bias", "relu", "cost"});
    CHECK(program[program.ops[3].inputs[0]].shape == Shape{3, 2, 2});
  }
  SECTION("but not if their result is wanted") {
    g.keep(x);
    finish_with_pool(g, x);
    CHECK(op_names(finish(g).ops)[4] == "pool");
  }
  SECTION("nor if a layer's own backward pass may read it") {
    g.set_gradient(x, {}, [](Graph&, Value) { return std::vector<Value>{}; });
    finish_with_pool(g, x);
    CHECK(op_names(finish(g).ops)[4] == "pool");
  }
  SECTION("and of any other function that never falls") {
    finish_with_pool(g, g.activate(x, {Activation::Kind::leaky_relu, 0.1F}));
    CHECK(op_names(finish(g).ops)[2] == "pool");
  }
  SECTION("but not of one that dips") {
    finish_with_pool(g, g.activate(x, {Activation::Kind::silu}));
    CHECK(op_names(finish(g).ops)[5] == "pool");
  }
  SECTION("and an average pool stays") {
    finish_with_pool(g, x, {op::Pool::Kind::average, kHalve.window});
    CHECK(op_names(finish(g).ops)[4] == "pool");
  }
}

TEST_CASE("a fused task stores only what is needed outside it") {
  Graph g = start(Mode::train);
  const Value biased = biased_conv(g);
  const Value y = g.relu(biased);
  finish_with_pool(g, y);
  const Program program = finish(g, {.pool_first = false});
  const std::vector<Task> tasks = fuse(program, [](const std::vector<Op>&, const Op& next) {
    return next.is<op::Bias>() || next.is<op::Relu>() || next.is<op::ReluGrad>() ||
           next.is<op::BiasGrad>();
  });

  REQUIRE(tasks.size() == 7);
  CHECK(op_names(tasks[1].ops) == Names{"conv", "bias", "relu"});
  CHECK(tasks[1].reads.size() == 3);
  CHECK(tasks[1].writes == std::vector{y});
  CHECK(op_names(tasks[5].ops) == Names{"pool_grad", "relu_grad", "bias_grad"});
  CHECK(tasks[5].writes == std::vector{tasks[5].ops[1].outputs[0], tasks[5].ops[2].outputs[0]});
  CHECK(fuse(program, nullptr).size() == program.ops.size());
}

TEST_CASE("an op does not join a chain that starts before its other inputs exist") {
  Graph g = start(Mode::test);
  const Value image = g.image({3});
  const Value first = g.relu(image);
  const Value second = g.scale(image, 2);
  g.keep(g.max(first, second));
  const auto tasks =
      fuse(finish(g), [](const auto&, const Op& next) { return next.is<op::Max>(); });
  CHECK(tasks.size() == 4);
}

TEST_CASE("mistakes in a layer's code name the layer") {
  Graph g = start(Mode::train);
  const Value x = biased_conv(g);
  g.begin_layer("mine");
  CHECK_THROWS_WITH(g.reshape(x, {5}),
                    ContainsSubstring("\"mine\": cannot reshape 3x4x4 to 5x1x1"));
  CHECK_THROWS_WITH(g.pool(x, kHalve, {3, 3, 2}), ContainsSubstring("wholly outside"));
  CHECK_THROWS_WITH(g.conv(x, {0}, {}, {4, 4, 4}), ContainsSubstring("needs 4 filters"));

  const op::Custom custom{.name = "twist", .cpu = [](const KernelArgs&) {}};
  finish_with_pool(g, g.custom(custom, {x}, {g.tensor(x)})[0]);
  CHECK_THROWS_WITH(finish(g), ContainsSubstring("\"twist\" has no gradient"));
}

}  // namespace
}  // namespace fastnet
