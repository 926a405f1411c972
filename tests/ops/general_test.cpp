// The general ops: their results on every back end, their derived gradients, and how they fuse.

#include <algorithm>
#include <filesystem>
#include <map>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/cuda/backend.h"
#include "fastnet/graph/passes/loop.h"
#include "fastnet/graph/views.h"
#include "fastnet/ref/finite_differences.h"
#include "tests/ops/compare.h"
#include "tests/ops/random_graph.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {
namespace {

using nn::Array;
using nn::Axes;

Chain with_layer_norm(Chain chain) {
  const Shape shape = chain.shape();
  const Param weight = chain.add_param("weight", 1, {shape.channels}, 1);
  const Param bias = chain.add_param("bias", 1, {shape.channels}, 0.5);
  return chain.then([=](Graph& g, Value input) -> Value {
    const Array x(g, input);
    const Array centred = x - mean(x, Axes::channels);
    return centred * rsqrt(mean(square(centred), Axes::channels) + 0.01) * weight + bias;
  });
}

Chain layer_norm(Shape shape) { return with_layer_norm(Chain(shape).shift()); }

Chain gated(Shape shape) {
  Chain chain(shape);
  chain.shift().activate({Activation::Kind::silu});
  const Param w = chain.add_param("gate", shape.channels, {shape.channels});
  return chain.then([=](Graph& g, Value input) -> Value {
    const Array x(g, input);
    return x * sigmoid(Array(g, g.dense(mean(x, Axes::pixels), w)));
  });
}

// DenseNet's pattern: each layer reads all the earlier ones, and adds channels of its own.
Chain dense_block(Shape shape, int growth, int layers) {
  Chain chain(shape);
  chain.shift();
  for (int i = 0; i < layers; ++i) {
    const Param w = chain.add_param("filters", growth, {shape.channels});
    shape.channels += growth;
    chain.then(shape, [=](Graph& g, Value x) {
      return g.concat({x, g.conv(x, w, {}, {growth, shape.height, shape.width})}, shape);
    });
  }
  return chain;
}

std::map<std::string, Chain> large_cases() {
  return {{"layer norm, many rows", layer_norm({24, 23, 29})},
          {"layer norm, several packs a thread", layer_norm({776, 2, 3})},
          {"layer norm, several warps a row", layer_norm({2064, 1, 2})},
          {"layer norm, a long odd row", layer_norm({3001, 1, 1})},
          {"gate, many pixels", gated({8, 47, 51}).batch(3)},
          {"gate, many channels", gated({264, 3, 3})},
          {"dense block", dense_block({16, 3, 4}, 8, 4)},
          {"dense block, odd channels", dense_block({6, 3, 4}, 3, 3)}};
}

// The loops of a training step that touch a tensor of the input's size.
int passes_over_memory(const Chain& chain) {
  const Program program = chain.program(Mode::train);
  const auto is_large = [&](Value x) { return program[x].size() == program[{0}].size(); };
  return static_cast<int>(
      std::ranges::count_if(merge_loops(program, fuse(program, {})), [&](const Task& task) {
        return is_loop(program, task) && std::ranges::any_of(task.reads, is_large);
      }));
}

void check_ten_graphs(const Target& target, uint64_t first) {
  if (is_tf32(target)) return;
  for (uint64_t seed = first; seed < first + 10; ++seed) {
    check(target, "seed " + std::to_string(seed), random_graph(seed));
  }
}

// On a GPU each graph compiles dozens of kernels, so they come in parts that can run side by side.
BACKEND_TEST(random_graphs_1, "Random graphs 1 to 10 match the reference") {
  check_ten_graphs(target, 1);
}
BACKEND_TEST(random_graphs_2, "Random graphs 11 to 20 match the reference") {
  check_ten_graphs(target, 11);
}
BACKEND_TEST(random_graphs_3, "Random graphs 21 to 30 match the reference") {
  check_ten_graphs(target, 21);
}
BACKEND_TEST(random_graphs_4, "Random graphs 31 to 40 match the reference") {
  check_ten_graphs(target, 31);
}

void check_large_cases(const Target& target, const std::string& prefix) {
  if (is_tf32(target)) return;
  for (const auto& [name, chain] : large_cases()) {
    if (name.starts_with(prefix)) check(target, name, chain);
  }
}

BACKEND_TEST(tiled_loops, "Loops of many tiles match the reference") {
  check_large_cases(target, "layer norm");
  check_large_cases(target, "gate");
  if (!is_tf32(target)) check(target, "testing", layer_norm({40, 3, 5}), Mode::test);
}

BACKEND_TEST(dense_blocks, "Nested concatenations match the reference") {
  check_large_cases(target, "dense block");
}

TEST_CASE("More random graphs of general ops match the reference", "[.slow][general]") {
  for (uint64_t seed = 41; seed <= 1000; ++seed) {
    check(cpu_targets().at(0), "seed " + std::to_string(seed), random_graph(seed));
  }
}

TEST_CASE("Derived gradients of random graphs match finite differences", "[general]") {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    const Chain chain = random_graph(seed, /*smooth=*/true);
    const Program program = chain.program(Mode::train);
    std::vector<double> weights = chain.weights();
    HostBatch batch = chain.make_batch(chain.batch_size() - 1, seed);
    // The check takes pixels as they are, so they must be small.
    for (uint8_t& pixel : batch.pixels) pixel %= 3;
    const ref::Step step = ref::run(program, weights, batch.view(), {});
    for (const ParamInfo& param : program.params.params()) {
      INFO("seed " << seed << ", " << param.name);
      CHECK(ref::gradient_error(program, weights, batch.view(), step, param, seed) <
            ref::kGradientTolerance);
    }
  }
}

// The result and the input's gradient of a layer whose loss is the sum of its output.
std::pair<std::vector<double>, std::vector<double>> run_on(
    Shape shape, const std::vector<double>& input,
    const std::function<Array(const Array&)>& layer) {
  const ParamLayout params({{.name = "x", .dims = {shape.size()}, .rows = 1, .row = shape}});
  Graph g(Mode::train, 1, params);
  const Value y = layer(Array(g, Param{0}));
  g.keep(y);
  g.cost({.kind = op::Cost::Kind::value}, y);
  std::vector<double> weights = input;
  weights.resize(params.size());
  const HostBatch batch = random_batch(shape, 1, 1, 1);
  ref::Step step = ref::run(std::move(g).finish(), weights, batch.view(), {});
  step.gradient.resize(input.size());
  return {step[y], step.gradient};
}

TEST_CASE("General ops give the values worked out by hand", "[general]") {
  using Numbers = std::vector<double>;
  const auto expect = [](const std::function<Array(const Array&)>& layer, const Numbers& value,
                         const Numbers& gradient) {
    // Two pixels in a row, of four channels.
    const auto [y, dx] = run_on({4, 1, 2}, {0, 1, 4, 4, 9, -1, 2, 6}, layer);
    CHECK(y == value);
    CHECK(dx == gradient);
  };
  const Numbers ones(8, 1);
  expect([](const Array& x) { return sum(x, Axes::pixels); }, {9, 0, 6, 10}, ones);
  expect([](const Array& x) { return mean(x, Axes::channels); }, {2.25, 4}, Numbers(8, 0.25));
  expect([](const Array& x) { return amax(x, Axes::channels); }, {4, 9},
         {0, 0, 0.5, 0.5, 1, 0, 0, 0});
  expect([](const Array& x) { return clamp(x, 0, 6); }, {0, 1, 4, 4, 6, 0, 2, 6},
         {0, 1, 1, 1, 0, 0, 1, 0});
  expect(
      [](const Array& x) {
        return sqrt(slice(x, {0, 0, 0}, {3, 1, 1}));
      },
      {0, 1, 2}, {0, 0.5, 0.25, 0, 0, 0, 0, 0});
  expect([](const Array& x) { return channel_shuffle(x, 2); }, {0, 4, 1, 4, 9, 2, -1, 6}, ones);
  expect([](const Array& x) { return transpose(x, Axes::width, Axes::channels); },
         {0, 9, 1, -1, 4, 2, 4, 6}, ones);
  expect(
      [](const Array& x) {
        return pad(x, {1, 0, 0}, {5, 1, 2});
      },
      {0, 0, 1, 4, 4, 0, 9, -1, 2, 6}, ones);
  expect(
      [](const Array& x) {
        return upsample_nearest(slice(x, {1, 0, 0}, {1, 1, 2}), 2, 2);
      },
      {1, 1, -1, -1, 1, 1, -1, -1}, {0, 4, 0, 0, 0, 4, 0, 0});
  expect([](const Array& x) { return matmul(x, x, op::Matmul::Form::transpose_b); },
         {33, 31, 31, 122}, {18, 0, 12, 20, 18, 0, 12, 20});
}

TEST_CASE("A mean over the batch leaves the padding rows out", "[general]") {
  Graph g(Mode::test, 4, ParamLayout());
  const Value y = mean(Array(g, g.image({})) + 1, Axes::batch);
  g.keep(y);
  const HostBatch batch{.pixels = {2, 6}, .samples = {{.image = 0}, {.image = 1}}};
  const Program program = std::move(g).finish();
  CHECK(ref::run(program, {}, batch.view(), {})[y] == std::vector<double>{5});
}

TEST_CASE("Arrays that do not fit are refused with the layer's name", "[general]") {
  Graph g(Mode::test, 2, ParamLayout());
  g.begin_layer("mine");
  const Array x(g, g.image({4, 3, 3}));
  const Array other(g, g.image({5, 3, 3}));
  CHECK_THROWS_WITH(x + other, ContainsSubstring("\"mine\": cannot broadcast 2 of 4x3x3"));
  CHECK_THROWS_WITH(matmul(x, other), ContainsSubstring("4 and 3 terms"));
  CHECK_THROWS_WITH(slice(x, {2, 0, 0}, {3, 3, 3}), ContainsSubstring("does not lie within"));
  CHECK_THROWS_WITH(view(x, {35}), ContainsSubstring("cannot view"));
  CHECK_THROWS_WITH(channel_shuffle(x, 3), ContainsSubstring("do not divide"));
  CHECK_THROWS_WITH(strided_copy(x, {{4, 4}, {0, {1, 1}}, {0, {4, 1}}}, {16}),
                    ContainsSubstring("overlap"));
}

TEST_CASE("Layer norm and a gate take the fewest passes over memory", "[general]") {
  const auto alone = [](Chain chain) {
    return chain.cost([](Graph& g, Value x) { g.cost({.kind = op::Cost::Kind::squares}, x); }, 1);
  };
  // One each way. The gate must wait for its dense layer in both.
  CHECK(passes_over_memory(alone(with_layer_norm(Chain({16, 4, 4}).bias()))) == 2);
  CHECK(passes_over_memory(alone(gated({16, 4, 4}))) == 4);
}

TEST_CASE("The gradient of a concatenation is summed without a copy", "[general]") {
  const Program program = dense_block({16, 3, 4}, 8, 5).program(Mode::train);
  int copies = 0;
  for (const Task& task : merge_loops(program, fuse(program, {}))) {
    for (const Op& op : task.ops) {
      if (!op.is<op::Copy>()) continue;
      ++copies;
      // Only the last piece has a single term.
      if (task.stores(op.outputs[0])) CHECK(program[op.inputs[0]].shape.channels == 56);
    }
  }
  CHECK(copies == 2 + 3 + 4 + 5 + 6);
}

std::optional<size_t> precompile(const Chain& chain, Precision precision,
                                 const std::string& cache) {
  return cuda::precompile(chain.program(Mode::train), {.precision = precision}, 80, 108, cache);
}

TEST_CASE("Generated kernels compile without a GPU", "[general][nvrtc]") {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    const auto count = precompile(random_graph(seed), Precision::bf16, "");
    SKIP_UNLESS(count, "this build has no CUDA");
    CHECK(*count > 0);
  }
  CHECK(precompile(layer_norm({2064, 1, 2}), Precision::fp32, "") > 0U);
  CHECK(precompile(dense_block({16, 3, 4}, 8, 2), Precision::bf16, "") > 0U);
}

TEST_CASE("Every test's generated kernels compile without a GPU", "[.slow][nvrtc]") {
  std::map<std::string, Chain> chains = large_cases();
  for (uint64_t seed = 1; seed <= 40; ++seed)
    chains.emplace(std::to_string(seed), random_graph(seed));
  for (const auto& [name, chain] : chains) {
    INFO(name);
    const auto count = precompile(chain, Precision::bf16, "");
    SKIP_UNLESS(count, "this build has no CUDA");
    CHECK(*count > 0);
  }
}

TEST_CASE("Compiled kernels are cached, and a damaged one is compiled again", "[general][nvrtc]") {
  const TempDir dir;
  const Chain chain = Chain({8, 2, 2}).shift();
  const auto count = precompile(chain, Precision::bf16, dir.path());
  SKIP_UNLESS(count, "this build has no CUDA");
  const std::vector<DirectoryEntry> files = list_directory(dir.path() + "/kernels");
  REQUIRE(files.size() == *count);
  const std::string intact = dir.path() + "/kernels/" + files.at(0).name;
  const std::string damaged = dir.path() + "/kernels/" + files.at(1).name;
  const auto written = std::filesystem::last_write_time(intact);
  const uintmax_t size = std::filesystem::file_size(damaged);
  std::filesystem::resize_file(damaged, size / 2);
  precompile(chain, Precision::bf16, dir.path());
  CHECK(std::filesystem::last_write_time(intact) == written);
  CHECK(std::filesystem::file_size(damaged) == size);
}

}  // namespace
}  // namespace fastnet::test
