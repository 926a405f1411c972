#include <fmt/core.h>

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
  return chain.then(kept_relu);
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
        Chain(start).batch_norm().relu().pool(op::Pool::Kind::max, square(3, 2, 1)));
    run("bn + silu", Chain(start).batch_norm().activate({Activation::Kind::silu}));
    run("bn + mish", Chain(start).batch_norm().activate({Activation::Kind::mish}));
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
        Chain({16, 9, 8}).shift().conv(32, square(3, 1, 1)).batch_norm().then(kept_relu).shift(1));
  if (target.precision != Precision::fp32) return;
  const Activation far_off{Activation::Kind::linear, 1, 36};
  check(target, "a mean 30 deviations from zero",
        Chain({16, 20, 20}).shift().activate(far_off).batch_norm().dropout(0.5F, 2).shift(1));
}

namespace {

using Function = Activation::Kind;

// The passes that follow are the GPU's, and most are for bf16 alone.
void on_gpu_in_bf16(const std::function<void(const Target&)>& body) {
  for_each_target(gpu_targets(), [&](const Target& target) {
    if (target.precision == Precision::bf16) body(target);
  });
}

Chain depthwise(Chain chain, int size, int stride, int padding) {
  const int channels = chain.shape().channels;
  return chain.conv(channels, op::Conv{square(size, stride, padding), channels});
}

// Adds the filters of a convolution that keeps the image's size, for use in a branch.
Chain::Link conv_link(Chain& chain, int inputs, int outputs, int size = 1) {
  const Param w = chain.add_param("filters", outputs, {inputs, size, size});
  const Shape out{outputs, chain.shape().height, chain.shape().width};
  return [=](Graph& g, Value x) { return g.conv(x, w, {square(size, 1, size / 2)}, out); };
}

Chain::Link norm_link(Chain& chain, int channels) {
  const Shape shape = chain.shape();
  const auto same = [](Graph& /*g*/, Value x) { return x; };
  Chain::Link link = chain.then({channels}, same).batch_norm_link();
  chain.then(shape, same);
  return link;
}

// A bottleneck block without its 3x3 convolution. One that widens has a projection shortcut.
Chain bottleneck(Chain chain, int narrow, int wide) {
  const Shape in = chain.shape();
  const std::vector<Chain::Link> main{conv_link(chain, in.channels, narrow),
                                      norm_link(chain, narrow), kept_relu,
                                      conv_link(chain, narrow, wide), norm_link(chain, wide)};
  std::vector<Chain::Link> side;
  if (wide != in.channels) side = {conv_link(chain, in.channels, wide), norm_link(chain, wide)};
  return chain.then({wide, in.height, in.width}, [=](Graph& g, Value x) {
    Value y = x;
    for (const Chain::Link& link : main) y = link(g, y);
    for (const Chain::Link& link : side) x = link(g, x);
    return kept_relu(g, g.sum({y, x}, {1, 1}));
  });
}

// A layer of a DenseNet, which adds `growth` channels.
Chain dense_layer(Chain chain, int growth, int size) {
  const Shape in = chain.shape();
  const Shape out{in.channels + growth, in.height, in.width};
  const Chain::Link norm = chain.batch_norm_link();
  const Chain::Link conv = conv_link(chain, in.channels, growth, size);
  return chain.then(out, [=](Graph& g, Value x) {
    return g.concat({x, conv(g, kept_relu(g, norm(g, x)))}, out);
  });
}

}  // namespace

TEST_CASE("Depthwise kernels match the reference", "[gpu][norm_passes]") {
  on_gpu_in_bf16([](const Target& target) {
    const auto run = [&](const std::string& name, Chain chain) {
      check_pass(target, name, chain.shift(1), &Passes::depthwise, "depthwise conv");
    };
    for (const int size : {3, 5, 7}) {
      for (const int stride : {1, 2}) {
        const std::string name = fmt::format("{0}x{0}, stride {1}", size, stride);
        run(name, depthwise(Chain({70, 14, 9}).shift(), size, stride, size / 2));
        run(name + ", unpadded, with a bias",
            depthwise(Chain({24, 9, 12}).shift(), size, stride, 0).bias().then(kept_relu));
      }
    }
    run("many tiles", depthwise(Chain({16, 61, 58}).shift().batch(7), 3, 1, 1));
    run("smaller than the filter", depthwise(Chain({200, 2, 3}).shift(), 7, 1, 3));
    Chain transposed = Chain({16, 5, 4}).shift();
    const Param w = transposed.add_param("filters", 16, {1, 3, 3});
    const Shape out{16, 9, 7};
    run("transposed", transposed.then(out, [=](Graph& g, Value x) {
      return g.conv_transpose(x, w, {square(3, 2, 1), 16}, out);
    }));
  });
}

TEST_CASE("Norms fused with their neighbours match the reference", "[gpu][norm_passes]") {
  on_gpu_in_bf16([](const Target& target) {
    const auto run = [&](const std::string& name, Chain chain, const std::string& launch,
                         Mode mode = Mode::train) {
      check_pass(target, name, chain.shift(1), &Passes::fuse_norm, launch, mode);
    };
    for (const Activation f :
         {Activation{Function::brelu, 1.5F}, {Function::silu}, {Function::hardswish}}) {
      const Chain start = Chain({40, 11, 10}).shift().batch_norm().activate(f);
      const std::string name = fmt::format("activation {}, ", static_cast<int>(f.kind));
      run(name + "3x3", depthwise(start, 3, 1, 1), "conv + the norm before");
      run(name + "5x5", depthwise(start, 5, 2, 2), "the norm's sums");
      run(name + "testing", depthwise(start, 3, 2, 1), "the norm before", Mode::test);
      run(name + "1x1", Chain(start).conv(24, square(1)), "the norm's sums");
    }
    const Chain start = Chain({72, 9, 7}).shift();
    run("depthwise, bn", depthwise(start, 3, 2, 1).batch_norm(), "conv + statistics");
    for (const int outputs : {16, 128, 200}) {
      run("1x1, bn", Chain(start).conv(outputs, square(1)).batch_norm(), "conv + statistics");
    }
    run("many tiles",
        Chain({8, 70, 61}).shift().batch_norm().relu().conv(8, square(1)).batch_norm().batch(9),
        "conv + statistics");
    run("too deep for our kernel", Chain({1032, 4, 3}).shift().conv(16, square(1)).batch_norm(),
        "conv + statistics");
    run("too deep for our gradient kernel",
        Chain({16, 4, 3}).shift().batch_norm().relu().conv(1032, square(1)), "the norm's sums");
    run("bottlenecks", bottleneck(bottleneck(start, 16, 136), 16, 136), "the norm's sums");
    for (const Window& window : {square(3, 2, 1), square(3, 2), square(2, 2)}) {
      run("bn, relu, pool", Chain(start).batch_norm().relu().pool(op::Pool::Kind::max, window),
          "the norm before");
    }
    check_pass(target, "residual", residual(residual(start, false, true), true, false).shift(1),
               &Passes::mask_bits, "mask bits");
  });
}

TEST_CASE("Folded norms match the reference", "[gpu][norm_passes]") {
  on_gpu_in_bf16([](const Target& target) {
    const auto run = [&](const std::string& name, Chain chain) {
      check_pass(target, name, chain.shift(1), &Passes::fold_norm, "folded norm");
    };
    const Chain start = Chain({24, 9, 7}).shift();
    const Chain wide = Chain(start).conv(144, square(1)).batch_norm();
    run("alone", wide);
    run("first in the network", Chain({8, 9, 7}).conv(32, square(1)).batch_norm());
    run("frozen filters", Chain(start).conv(64, square(1)).freeze().batch_norm());
    run("relu", Chain(wide).then(kept_relu));
    run("mish", Chain(wide).activate({Function::mish}));
    run("an expansion", depthwise(Chain(wide).activate({Function::silu}), 3, 2, 1));
    run("bottlenecks", bottleneck(bottleneck(start, 16, 64), 16, 64));
    run("deep bottlenecks", bottleneck(bottleneck(start, 40, 272), 40, 272));
    run("deep", Chain({256, 5, 4}).shift().conv(512, square(1)).batch_norm());
    run("many tiles", Chain({8, 70, 61}).shift().conv(24, square(1)).batch_norm().batch(9));
    Chain after_norm = Chain(start).batch_norm().activate({Function::silu}).loose_padding();
    check_pass(target, "after a norm", after_norm.conv(64, square(1)).batch_norm().shift(1),
               &Passes::fold_norm, "centre + the norm before");
  });
}

TEST_CASE("Implicit GEMMs match the reference", "[gpu][norm_passes]") {
  on_gpu_in_bf16([](const Target& target) {
    // Between two norms, both passes have sums to take.
    const auto run = [&](const std::string& name, Shape shape, int outputs, op::Conv conv,
                         int batch = 5) {
      Chain chain = Chain(shape).shift().batch_norm().then(kept_relu).batch(batch);
      check_own_kernels(target, name, chain.conv(outputs, conv).batch_norm().shift(1));
    };
    run("1x1", {72, 9, 7}, 200, {square(1)});
    run("1x1 by 2", {64, 9, 7}, 128, {square(1, 2)});
    run("3x3", {64, 9, 11}, 64, {square(3, 1, 1)});
    run("3x3, wide", {136, 7, 6}, 128, {square(3, 1, 1)});
    run("3x3, narrow", {24, 5, 13}, 8, {square(3, 1, 1)});
    run("3x3, unpadded", {16, 8, 9}, 72, {square(3)});
    run("3x3, fully padded", {16, 4, 5}, 16, {square(3, 1, 2)});
    run("3x3 by 2", {40, 11, 9}, 96, {square(3, 2, 1)});
    run("5x5", {32, 6, 7}, 40, {square(5, 1, 2)});
    run("dilated", {16, 9, 10}, 16, {{.size = {3, 3}, .padding = {3, 2}, .dilation = {3, 2}}});
    run("beyond the halo", {8, 14, 13}, 16,
        {{.size = {3, 3}, .padding = {6, 6}, .dilation = {6, 6}}});
    run("1x7", {16, 5, 9}, 24, {{.size = {1, 7}, .padding = {0, 3}}});
    run("7x1", {16, 9, 5}, 24, {{.size = {7, 1}, .padding = {3, 0}}});
    run("groups of 8", {104, 6, 7}, 104, {square(3, 1, 1), 13});
    run("groups of 64 by 2", {128, 7, 7}, 128, {square(3, 2, 1), 2});
    run("smaller than the filter", {16, 1, 2}, 16, {square(3, 1, 1)}, 37);
    run("several tiles a block", {8, 90, 85}, 8, {square(3, 1, 1)}, 14);

    const Chain start = Chain({24, 9, 7}).shift();
    check_own_kernels(target, "bias", Chain(start).conv(136, square(3, 1, 1)).bias().shift(1));
    check_own_kernels(target, "bias + relu",
                      Chain(start).conv(128, square(3)).bias().then(kept_relu).shift(1));
    for (const int size : {1, 3}) {
      Chain plain = Chain(start).conv(72, square(1)).bias().then(kept_relu);
      check_own_kernels(target, "relu_grad + bias_grad",
                        plain.conv(16, square(size, 1, size / 2)).shift(1));
    }
    check_own_kernels(target, "first",
                      Chain({3, 21, 19}).conv(64, square(7, 2, 3)).batch_norm().shift(1));
    check_own_kernels(target, "masked again",
                      Chain(start).batch_norm().relu().conv(16, square(3, 1, 1)).shift(1));
    for (const int wide : {64, 256}) {
      check_own_kernels(target, "bottlenecks",
                        bottleneck(bottleneck(start, 16, wide), 16, wide).shift(1));
    }
  });
}

TEST_CASE("Fused statistics hold for a mean 30 deviations from zero", "[gpu][norm_passes]") {
  on_gpu_in_bf16([](const Target& target) {
    const Chain start = Chain({16, 20, 20}).activate({Function::linear, 1, 36});
    Chain shifted = Chain({16, 20, 20}).loose_padding();
    const Param scale = shifted.add_param("scale", 1, {16}, 0.25);
    const Param shift = shifted.add_param("shift", 1, {16}, 4);
    shifted.freeze();  // the second norm cancels its gradient, which leaves only rounding
    const Param mean = shifted.add_state({16});
    const Param variance = shifted.add_state({16}, 1);
    shifted.then(
        [=](Graph& g, Value x) { return g.batch_norm(x, scale, shift, mean, variance, 1e-5F); });
    shifted.conv(64, square(1)).freeze().batch_norm().shift(1);
    check_pass(target, "a norm's shift", shifted, &Passes::fold_norm, "centre + the norm before");
    const Chain mixed = Chain(start).conv(64, square(1)).freeze().batch_norm().shift(1);
    check_pass(target, "folded", mixed, &Passes::fold_norm, "folded norm");
    check_pass(target, "in an epilogue", mixed, &Passes::fuse_norm, "conv + statistics");
  });
}

BACKEND_TEST(concat_norms, "Norms of a concatenation match the reference") {
  if (is_tf32(target)) return;
  for (const int growth : {8, 40, 6}) {
    Chain chain = Chain({16, 6, 5}).shift();
    for (const int size : {1, 3, 1}) chain = dense_layer(chain, growth, size);
    // The block's output is also read as it is, by the cost.
    check(target, "an open dense block", Chain(chain).shift(1));
    chain.batch_norm().then(kept_relu).shift(1);
    check(target, "a dense block", chain);
    check(target, "a dense block, test mode", chain, Mode::test);
    if (target.name.starts_with("gpu") && growth % 8 == 0) {
      check_pass(target, "a dense block", chain, &Passes::share_norm, "concat_grad");
    }
  }
}
