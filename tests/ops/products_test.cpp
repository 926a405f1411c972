// Images, convolutions and dense layers, forward and backward, against the reference executor.

#include "fastnet/core/random.h"
#include "tests/ops/compare.h"
#include "tests/support/catch.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

Normalization uneven_normalization(Shape shape) {
  Random random(7);
  Normalization normalization{std::vector<float>(shape.size()), std::vector<float>(shape.channels)};
  for (float& mean : normalization.mean) mean = static_cast<float>(64 + 128 * random.uniform());
  for (float& scale : normalization.scale) scale = static_cast<float>(1 + random.uniform()) / 100;
  return normalization;
}

}  // namespace

BACKEND_TEST(image, "Images are cropped, mirrored and normalised") {
  if (is_tf32(target)) return;
  for (const Shape shape : {Shape{1, 7, 9}, Shape{3, 12, 37}, Shape{8, 4, 6}, Shape{5, 1, 1}}) {
    const Normalization both = uneven_normalization(shape);
    const std::string name = "image " + to_string(shape);
    check(target, name, Chain(shape).normalize(both), Mode::test);
    check(target, name + ", raw", Chain(shape).normalize({}), Mode::test);
    check(target, name + ", mean only", Chain(shape).normalize({both.mean, {}}), Mode::test);
    check(target, name + ", scale only", Chain(shape).normalize({{}, both.scale}).shift());
  }
}

BACKEND_TEST(first_conv, "First convolutions match the reference") {
  const Shape odd{3, 31, 40};
  check(target, "3 channels, 11x11 by 4, overhanging",
        Chain(odd).normalize(uneven_normalization(odd)).conv(16, square(11, 4)).bias());
  if (is_tf32(target)) return;
  check(target, "3 channels, 5x5", Chain({3, 12, 10}).conv(32, square(5, 1, 2)).bias().relu());
  check(target, "1 channel, 3x3", Chain({1, 9, 14}).conv(16, square(3, 1, 1)).bias().relu());
  check(target, "1 channel, 5x5 by 2", Chain({1, 15, 12}).conv(7, square(5, 2, 1)));
  check(target, "3 channels, 7x3 by 2x3",
        Chain({3, 14, 17}).conv(8, {.size = {7, 3}, .stride = {2, 3}, .padding = {3, 1}}));
  check(target, "3 channels with an input gradient",
        Chain({3, 12, 10}).shift().conv(32, square(5, 1, 2)));
  check(target, "3 channels, 7x7 by 2, rounded down",
        Chain({3, 16, 20}).conv(16, {square(7, 2, 3)}, {8, 10}));
  Chain twice({3, 12, 10});
  const Param w = twice.add_param("filters", 32, {3, 5, 5});
  twice.then({32, 12, 10}, [=](Graph& g, Value x) {
    g.cost({.kind = op::Cost::Kind::squares}, x);
    return g.conv(x, w, {square(5, 1, 2)}, {32, 12, 10});
  });
  check(target, "an image with a second reader", twice);
}

BACKEND_TEST(conv, "Convolutions match the reference") {
  check(target, "3x3", Chain({16, 9, 8}).shift().conv(32, square(3, 1, 1)));
  if (is_tf32(target)) return;
  check(target, "5x5", Chain({32, 8, 6}).shift().conv(16, square(5, 1, 2)).bias());
  check(target, "odd channels", Chain({5, 7, 9}).shift().conv(11, square(3)).bias().relu());
  check(target, "1x1", Chain({24, 5, 3}).shift().conv(8, square(1)).bias().relu(0.25F));
  check(target, "overhanging", Chain({8, 10, 7}).shift().conv(8, square(3, 2)));
  check(target, "stopping short", Chain({8, 12, 11}).shift().conv(8, {square(3, 2)}, {4, 5}));
  check(target, "stride beyond the size", Chain({6, 8, 11}).shift().conv(10, square(2, 3, 1)));
  check(target, "2 groups", Chain({16, 6, 7}).shift().conv(32, {square(3, 1, 1), 2}).bias().relu());
  check(target, "3 odd groups", Chain({9, 6, 5}).shift().conv(15, {square(3, 2, 1), 3}));
  check(target, "depthwise", Chain({8, 6, 5}).shift().conv(8, {square(3, 1, 1), 8}));
  check(target, "depthwise by 2",
        Chain({24, 9, 8}).shift().conv(24, {square(3, 2, 1), 24}, {5, 4}));
  check(target, "1x1 by 2, rounded down",
        Chain({16, 8, 6}).shift().conv(32, {square(1, 2)}, {4, 3}));
  const Window dilated{.size = {3, 2}, .stride = {1, 2}, .padding = {2, 1}, .dilation = {2, 3}};
  check(target, "dilated", Chain({8, 9, 10}).shift().conv(8, dilated));
  check(target, "unshared biases", Chain({16, 9, 8}).shift().conv(32, square(3, 1, 1)).shift());
}

BACKEND_TEST(local, "Locally connected layers match the reference") {
  if (is_tf32(target)) return;
  const auto local = [](Window window, int groups) { return op::Conv{window, groups, true}; };
  check(target, "3x3", Chain({8, 5, 6}).shift().conv(16, local(square(3, 1, 1), 1)).shift());
  check(target, "first", Chain({3, 8, 7}).conv(5, local(square(3, 2), 1)).bias().relu());
  check(target, "groups", Chain({6, 6, 5}).shift().conv(9, local(square(2, 3, 1), 3)));
  const Window dilated{.size = {2, 3}, .stride = {2, 1}, .padding = {0, 1}, .dilation = {3, 2}};
  check(target, "dilated", Chain({4, 7, 6}).shift().conv(4, local(dilated, 1)).batch(33));
}

BACKEND_TEST(dense, "Dense layers match the reference") {
  check(target, "aligned", Chain({16, 2, 4}).shift().dense(64).batch(16));
  check(target, "odd", Chain({5, 3, 3}).shift().dense(13).bias().batch(7));
  check(target, "bias + relu", Chain({64}).shift().dense(32).bias().relu().batch(16));
  if (is_tf32(target)) return;
  check(target, "one example", Chain({40}).shift().dense(24).bias().batch(1));
  check(target, "one output", Chain({40}).shift().dense(1));
  check(target, "large", Chain({520}).shift().dense(203).bias().batch(37));
  check(target, "reshaped input",
        Chain({4, 3, 2})
            .shift()
            .then({24}, [](Graph& g, Value x) { return g.reshape(x, {24}); })
            .dense(10));
  for (const int outputs : {64, 21}) {
    const Chain start = Chain({48}).shift().dense(outputs).bias().batch(16);
    const std::string name = std::to_string(outputs) + " outputs, ";
    check(target, name + "dropout + relu", Chain(start).dropout(0.5F, 1).relu().dense(10));
    check(target, name + "relu + dropout", Chain(start).relu().dropout(0.75F, 4.0F / 3).dense(10));
    check(target, name + "test mode", Chain(start).relu().dense(10), Mode::test);
  }
}
