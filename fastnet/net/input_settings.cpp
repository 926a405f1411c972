#include "fastnet/net/input_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/net/options.h"

namespace fastnet {
namespace {

constexpr int kMaxBorder = 1024;

std::vector<float> read_per_channel(Options& options, std::string_view key, float fallback) {
  const size_t channels = options.context().image.channels;
  std::vector<float> values = options.list<float>(key);
  if (values.size() > 1 && values.size() != channels) {
    options.reject(key, fmt::format("{} has {} values, but the input is {}; give one, or one for "
                                    "each channel",
                                    key, values.size(), to_string(options.context().image)));
  }
  values.resize(channels, values.empty() ? fallback : values[0]);
  return values;
}

// Leaves `value` alone if the section lacks the key.
template <class T>
void read_key(Options& options, std::string_view key, T& value, Range range = {}) {
  if (options.has(key)) value = options.get(key, value, range);
}

template <class T, class Parse>
void parse_key(Options& options, std::string_view key, T& value, Parse parse) {
  try {
    if (options.has(key)) value = parse(options.get<std::string>(key, ""));
  } catch (const InputError& error) {
    options.reject(key, fmt::format("{} {}", key, error.what()));
  }
}

Augmentation read_augmentation(Options& options) {
  const auto up_to = [](double most) {
    return [most](const std::string& text) { return augment::parse_interval(text, most); };
  };
  Augmentation a;
  read_key(options, "alternateMirror", a.alternate_mirror);
  read_key(options, "vflip", a.vflip);
  read_key(options, "reflect", a.reflect);
  parse_key(options, "cropArea", a.crop_area, up_to(1));
  parse_key(options, "cropAspect", a.crop_aspect, up_to(100));
  parse_key(options, "augment", a.policy, augment::parse_policy);
  read_key(options, "randOps", a.rand_ops, {0, Augmentation::kMaxRandOps});
  read_key(options, "randMagnitude", a.rand_magnitude, {0, Augmentation::kMaxMagnitude});
  read_key(options, "jitter", a.jitter, {0, 100});
  read_key(options, "hue", a.hue, {0, 0.5});
  read_key(options, "erase", a.erase, {0, 1});
  read_key(options, "mixup", a.mixup, {0, 1000});
  read_key(options, "cutmix", a.cutmix, {0, 1000});
  return a;
}

}  // namespace

std::optional<Normalization> InputSettings::normalization(Shape input) const {
  if (mean.empty()) return std::nullopt;
  Normalization result;
  for (int64_t i = 0; i < input.positions(); ++i) {
    result.mean.insert(result.mean.end(), mean.begin(), mean.end());
  }
  for (const float value : deviation) result.scale.push_back(1 / value);
  return result;
}

InputSettings read_input_settings(Options& options) {
  InputSettings settings;
  if (options.has("crop")) {
    const std::vector<std::string> names{"centre", "center", "random", "resized"};
    settings.crop = parse_crop(names[options.choice("crop", names)]);
  }
  if (options.has("mirror")) settings.mirror = options.get("mirror", false);
  if (options.has("border")) settings.border = options.get("border", 0, {0, kMaxBorder});
  if (options.has("mean") || options.has("std")) {
    settings.mean = read_per_channel(options, "mean", 0);
    settings.deviation = read_per_channel(options, "std", 1);
    if (std::ranges::min(settings.deviation) <= 0) options.reject("std", "std must be above 0");
  }
  settings.augmentation = read_augmentation(options);
  read_key(options, "resize", settings.resize, {1, kMaxInputSide});
  parse_key(options, "trainSize", settings.train_sizes, augment::parse_train_sizes);
  parse_key(options, "testViews", settings.test_views, augment::parse_test_views);
  return settings;
}

}  // namespace fastnet
