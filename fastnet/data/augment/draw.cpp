#include "fastnet/data/augment/draw.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fastnet::data {
namespace {

using augment::ImageOp;
using augment::Rectangle;
using Kind = ImageOp::Kind;
using Ops = std::vector<ImageOp>;

static_assert(Augmentation::kMaxRandOps + 4 <= augment::Transform::kMaxOps, "jitter adds four");

double between(Random& random, double low, double high) {
  return low + (high - low) * random.uniform();
}

int below(Random& random, int bound) { return static_cast<int>(random.below(bound)); }

// How far each op of a policy goes at the largest magnitude.
struct Space {
  double shear;
  double translate_x;
  double translate_y;
  double degrees;
  double colour;
  double lost_bits;
};

// One of the ops or the identity, all as likely.
void draw_op(Random& random, const Space& space, int magnitude, Ops& ops) {
  const double strength = static_cast<double>(magnitude) / Augmentation::kMaxMagnitude;
  const double either_way = random.below(2) == 0 ? strength : -strength;
  const double factor = 1 + space.colour * either_way;
  const std::pair<Kind, double> choices[] = {
      {Kind::shear_x, space.shear * either_way},
      {Kind::shear_y, space.shear * either_way},
      {Kind::translate_x, std::trunc(space.translate_x * either_way)},
      {Kind::translate_y, std::trunc(space.translate_y * either_way)},
      {Kind::rotate, space.degrees * either_way},
      {Kind::brightness, factor},
      {Kind::saturation, factor},
      {Kind::contrast, factor},
      {Kind::sharpness, factor},
      {Kind::posterize, std::round(8 - space.lost_bits * strength)},
      {Kind::solarize, 255 * (1 - strength)},
      {Kind::autocontrast, 0},
      {Kind::equalize, 0},
  };
  const size_t chosen = random.below(std::size(choices) + 1);
  if (chosen == std::size(choices)) return;
  ops.push_back({choices[chosen].first, static_cast<float>(choices[chosen].second)});
}

// TrivialAugment (Müller and Hutter, 2021), in its wide space: one op at any magnitude.
void trivial_augment(Random random, Ops& ops) {
  const int magnitude = below(random, Augmentation::kMaxMagnitude + 1);
  draw_op(random, {0.99, 32, 32, 135, 0.99, 6}, magnitude, ops);
}

// RandAugment (Cubuk et al., 2020): a few ops at one magnitude.
void rand_augment(Random random, const Augmentation& augmentation, Shape shape, Ops& ops) {
  constexpr double kShift = 150.0 / 331;
  const Space space{0.3, kShift * shape.width, kShift * shape.height, 30, 0.9, 4};
  for (int i = 0; i < augmentation.rand_ops; ++i) {
    draw_op(random, space, augmentation.rand_magnitude, ops);
  }
}

// Brightness, contrast, saturation and hue, in a random order.
void colour_jitter(Random random, double jitter, double hue, Ops& ops) {
  const auto first = std::ssize(ops);
  const auto add = [&](Kind kind, double low, double high) {
    const ImageOp op{kind, static_cast<float>(between(random, low, high))};
    ops.insert(ops.begin() + first + below(random, static_cast<int>(std::ssize(ops) - first) + 1),
               op);
  };
  for (const Kind kind : {Kind::brightness, Kind::contrast, Kind::saturation}) {
    if (jitter > 0) add(kind, std::max(0.0, 1 - jitter), 1 + jitter);
  }
  if (hue > 0) add(Kind::hue, -hue, hue);
}

// Random erasing (Zhong et al., 2020): 2% to 33% of the area, with sides between 0.3 and 3.3 to 1.
Rectangle random_erasing(Random random, double probability, Shape shape) {
  if (random.uniform() >= probability) return {};
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(shape.positions()) * between(random, 0.02, 0.33);
    const double aspect = std::exp(between(random, std::log(0.3), std::log(3.3)));
    const auto height = static_cast<int>(std::lround(std::sqrt(area * aspect)));
    const auto width = static_cast<int>(std::lround(std::sqrt(area / aspect)));
    if (height >= shape.height || width >= shape.width) continue;
    return {below(random, shape.height - height + 1), below(random, shape.width - width + 1),
            height, width};
  }
  return {};
}

// The logarithm of a Gamma(alpha, 1) variate, by Marsaglia and Tsang (2000). For a small alpha the
// variate itself would underflow.
double log_gamma_variate(Random& random, double alpha) {
  const auto log_uniform = [&] { return std::log(1 - random.uniform()); };
  const double boost = alpha < 1 ? log_uniform() / alpha : 0;
  const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && log_uniform() < x * x / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + boost;
    }
  }
}

double symmetric_beta(Random& random, double alpha) {
  constexpr double kLeastAlpha = 1e-30;
  const double a = log_gamma_variate(random, std::max(alpha, kLeastAlpha));
  const double b = log_gamma_variate(random, std::max(alpha, kLeastAlpha));
  return 1 / (1 + std::exp(b - a));
}

// CutMix (Yun et al., 2019): a box of `share` of the area about any pixel, cut to the image.
Rectangle cutmix_box(Random& random, double share, Shape shape) {
  const auto axis = [&](int length) {
    const int centre = below(random, length);
    const auto half = static_cast<int>(std::sqrt(share) * length / 2);
    const int first = std::max(centre - half, 0);
    return std::pair(first, std::min(centre + half, length) - first);
  };
  const auto [top, height] = axis(shape.height);
  const auto [left, width] = axis(shape.width);
  return {top, left, height, width};
}

}  // namespace

augment::Transform draw_transform(const Augmentation& augmentation, Shape shape, uint64_t key) {
  const auto stream = [key](uint64_t number) { return Random(mix(key, number)); };
  Ops ops;
  if (augmentation.policy == Augmentation::Policy::trivial) trivial_augment(stream(0), ops);
  if (augmentation.policy == Augmentation::Policy::rand) {
    rand_augment(stream(0), augmentation, shape, ops);
  }
  colour_jitter(stream(1), augmentation.jitter, augmentation.hue, ops);

  augment::Transform transform{.vflip = augmentation.vflip && stream(2).below(2) == 1,
                               .op_count = static_cast<int>(ops.size()),
                               .erased = random_erasing(stream(3), augmentation.erase, shape)};
  std::ranges::copy(ops, transform.ops);
  return transform;
}

augment::Mix draw_mix(const Augmentation& augmentation, Shape shape, uint64_t key) {
  Random random(key);
  if (augmentation.cutmix > 0 && (augmentation.mixup == 0 || random.below(2) == 1)) {
    return {.pasted = cutmix_box(random, symmetric_beta(random, augmentation.cutmix), shape)};
  }
  // MixUp (Zhang et al., 2018).
  return {.blend = static_cast<float>(symmetric_beta(random, augmentation.mixup))};
}

}  // namespace fastnet::data
