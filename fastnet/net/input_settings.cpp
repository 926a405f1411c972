#include "fastnet/net/input_settings.h"

#include <fmt/core.h>

#include <algorithm>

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
  return settings;
}

}  // namespace fastnet
