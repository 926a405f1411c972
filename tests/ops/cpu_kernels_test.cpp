// Shapes that take the CPU's own convolutions and norms through each of their paths. A GPU gains
// nothing from them, and would spend a second planning each.

#include <cstdlib>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"
#include "tests/ops/compare.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

void check_winograd(const std::string& name, const Chain& chain) {
  const Program program = chain.program(Mode::test);
  const Op& conv = *std::ranges::find_if(program.ops, &Op::is<op::Conv>);
  INFO(name);
  CHECK(cpu::suits_winograd(
      {.x = conv.inputs[0], .y = conv.outputs[0], .conv = *conv.as<op::Conv>()}, program));
  for_each_target(cpu_targets(), [&](const Target& target) { check(target, name, chain); });
}

// DenseNet's pattern, with a last norm over all the pieces.
Chain normed_dense_block(Shape shape, int growth, int layers) {
  Chain chain(shape);
  chain.shift().relu();
  for (int i = 0; i < layers; ++i) {
    const Chain::Link norm = chain.batch_norm_link();
    const Param w = chain.add_param("filters", growth, {shape.channels});
    shape.channels += growth;
    chain.then(shape, [=](Graph& g, Value x) {
      const Value added = g.conv(g.relu(norm(g, x)), w, {}, {growth, shape.height, shape.width});
      return g.concat({x, added}, shape);
    });
  }
  return chain.batch_norm().relu().shift(1);
}

void check_both_modes(const std::string& name, const Chain& chain) {
  for_each_target(cpu_targets(), [&](const Target& target) {
    check(target, name, chain);
    check(target, name + ", test mode", chain, Mode::test);
  });
}

}  // namespace

TEST_CASE("Winograd's convolutions match the reference", "[vectors]") {
  check_winograd("3x3", Chain({16, 11, 14}).shift().conv(48, square(3, 1, 1)).batch(4));
  check_winograd("5x5", Chain({32, 7, 10}).shift().conv(16, square(5, 1, 2)).batch(4));
  check_winograd("no padding", Chain({16, 12, 15}).shift().conv(16, square(5)).batch(3));
  check_winograd("wide padding", Chain({16, 8, 7}).shift().conv(16, square(3, 1, 4)).batch(3));
  const Window lopsided{.size = {3, 3}, .padding = {0, 2}};
  check_winograd("forced size", Chain({16, 10, 16}).shift().conv(16, {lopsided}, {12, 12}));
  check_winograd("groups", Chain({32, 8, 8}).shift().conv(64, {square(5, 1, 2), 2}).batch(3));
  check_winograd("several blocks", Chain({16, 20, 20}).shift().conv(16, square(3, 1, 1)).batch(4));
}

TEST_CASE("Winograd's convolutions match the reference when the filters outgrow the cache") {
  check_winograd("3x3", Chain({48, 8, 8}).shift().conv(112, square(3, 1, 1)).batch(6));
  check_winograd("5x5", Chain({32, 8, 7}).shift().conv(96, square(5, 1, 2)).batch(3));
}

TEST_CASE("Winograd's convolutions match oneDNN's at sizes too large for the reference") {
  const Chain chain = Chain({96, 27, 27}).shift().conv(128, square(5, 1, 2)).batch(11);
  const Program program = chain.program(Mode::train);
  const HostBatch batch = chain.make_batch(11, 1);
  const Target target = cpu_targets().back();
  CompileOptions options{.normalization = chain.normalization()};
  const StepResult fast = Runner(target, program, chain.weights(), options).step(batch);
  options.passes.winograd = false;
  const StepResult direct = Runner(target, program, chain.weights(), options).step(batch);
  CHECK((fast.outputs != direct.outputs));
  CHECK(relative_error(fast.outputs[0], direct.outputs[0]) < 2e-5);
  for (const ParamInfo& param : program.params.params()) {
    CHECK(relative_error(std::span(fast.gradient).subspan(param.offset, param.size()),
                         std::span(direct.gradient).subspan(param.offset, param.size())) < 2e-5);
  }
}

TEST_CASE("The CPU's narrow convolutions and dense layers match the reference", "[vectors]") {
  for_each_target(cpu_targets(), [](const Target& target) {
    const Window oblong{.size = {4, 3}, .stride = {3, 2}, .padding = {1, 5}};
    check(target, "oblong", Chain({2, 13, 9}).conv(112, oblong).bias().relu().batch(2));
    check(target, "stopping short", Chain({15, 9, 12}).shift().conv(16, {square(2, 2)}, {3, 4}));
    check(target, "several bands", Chain({1, 17, 40}).conv(32, square(3)).batch(2));
    check(target, "two in a row", Chain({3, 6, 6}).conv(8, square(1)).relu().conv(16, square(3)));
    check(target, "dense in several blocks", Chain({4100}).dense(150).batch(2));
  });
}

TEST_CASE("The CPU's depthwise convolutions match the reference", "[vectors]") {
  const Window oblong{.size = {2, 5}, .stride = {3, 2}, .padding = {3, 1}, .dilation = {2, 1}};
  int number = 0;
  for (const Window& window : {square(3, 1, 1), square(3, 2, 1), square(5, 2, 2), square(7, 1, 3),
                               square(1, 2), square(2, 3), oblong}) {
    const int channels = ++number % 2 == 0 ? 43 : 32;
    const Chain start = Chain({channels, 6, 11}).shift().batch(3);
    check_both_modes("window " + std::to_string(number),
                     Chain(start).conv(channels, {window, channels}).bias());
  }
  check_both_modes("stopping short", Chain({8, 9, 9}).shift().conv(8, {square(3), 8}, {3, 2}));
  Chain between = Chain({24, 5, 6}).shift().batch_norm().relu().conv(24, {square(3, 2, 1), 24});
  check_both_modes("between norms", between.batch_norm().relu().shift(1));
}

TEST_CASE("A norm on the CPU takes on its activation", "[vectors]") {
  using Kind = Activation::Kind;
  for (const Activation f : {Activation{Kind::brelu, 1}, Activation{Kind::hardtanh, -0.5F, 1},
                             Activation{Kind::hardswish}, Activation{Kind::silu}}) {
    const Chain chain = Chain({27, 4, 5}).shift().batch_norm().activate(f).shift(1);
    check_both_modes(std::to_string(static_cast<int>(f.kind)), chain);
    Program program = chain.program(Mode::train);
    cpu::fuse_norms(program, {});
    // The cost has one of each.
    CHECK(std::ranges::count_if(program.ops, &Op::is<op::Activate>) == 1);
    CHECK(std::ranges::count_if(program.ops, &Op::is<op::ActivateGrad>) == 1);
  }
  check_both_modes("a floor", Chain({8, 3, 3}).shift().batch_norm().relu(0.25F).shift(1));
  Chain shared = Chain({8, 3, 3}).shift().batch_norm().then([](Graph& g, Value z) {
    return g.sum({g.activate(z, {Kind::silu}), z}, {1, 1});
  });
  check_both_modes("an input that is needed elsewhere", shared.shift(1));
}

TEST_CASE("Norms on the CPU read and add to the pieces of a concatenation", "[vectors]") {
  const Chain block = normed_dense_block({16, 3, 4}, 8, 4);
  check_both_modes("dense block", block);
  check_both_modes("odd channels", normed_dense_block({5, 2, 3}, 3, 3));
  check_both_modes("single channels", normed_dense_block({4, 2, 3}, 1, 2));
  check_both_modes("vectors", normed_dense_block({6}, 4, 2).batch(16));
  Chain twice = Chain({8, 3, 3}).shift().then({24, 3, 3}, [](Graph& g, Value x) {
    return g.concat({x, g.relu(x), x}, {24, 3, 3});
  });
  check_both_modes("one piece twice", twice.batch_norm().relu().shift(1));

  Program program = block.program(Mode::train);
  cpu::fuse_norms(program, {});
  CHECK(std::ranges::none_of(program.ops, &Op::is<op::Concat>));
  CHECK(std::ranges::none_of(program.ops, &Op::is<op::Copy>));
  CHECK(std::ranges::none_of(program.ops, &Op::is<op::Sum>));
}

TEST_CASE("The kernels for narrower vectors match the reference") {
  for (const auto& [isa, lanes] : {std::pair{"AVX2", "8"}, std::pair{"SSE41", "4"}}) {
    const std::string command = std::string("ONEDNN_MAX_CPU_ISA=") + isa + " MOST_LANES=" + lanes +
                                " '" + bin_dir() + "/test_ops' '[lanes],[vectors],~[gpu][pool]," +
                                "~[gpu][pointwise],~[gpu][network],~[gpu][update]'";
    CHECK(std::system(command.c_str()) == 0);
  }
}

TEST_CASE("The test above runs the kernels that it means to", "[.lanes]") {
  const char* most = std::getenv("MOST_LANES");
  CHECK(cpu::native_lanes() <= (most != nullptr ? std::stoi(most) : cpu::kLanes));
}
