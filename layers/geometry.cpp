#include "layers/geometry.h"

#include <fmt/core.h>

#include <cmath>

namespace fastnet::layers {
namespace {

Shape as_image(Options& options, Shape in, int channels) {
  if (channels == in.channels) return in;
  const auto side =
      static_cast<int>(std::lround(std::sqrt(static_cast<double>(in.size()) / channels)));
  const Shape square{channels, side, side};
  if (square.size() == in.size()) return square;
  options.misfit("channels", fmt::format("its input of {} makes no square image with channels={}; "
                                         "did you mean channels={}?",
                                         to_string(in), channels, in.channels));
  return in;
}

}  // namespace

Shapes read_images(Options& options, const Shapes& in) {
  if (options.is(Dialect::fastnet) || options.get<std::string>("channels", "") == "auto") return in;
  const std::vector<int> channels = options.require_each<int>("channels", kPositive);
  Shapes images;
  for (size_t i = 0; i < in.size(); ++i) images.push_back(as_image(options, in[i], channels[i]));
  return images;
}

void require_equal_lengths(Options& options, const Shapes& in) {
  for (const Shape shape : in) {
    if (shape.size() == in[0].size()) continue;
    options.misfit("inputs", fmt::format("its inputs must have equal lengths, but are {} and {}",
                                         to_string(in[0]), to_string(shape)));
  }
}

Rounding read_rounding(Options& options) {
  return static_cast<Rounding>(options.choice("round", {"up", "down"}, 0));
}

int64_t window_count(int64_t length, int size, int stride, Rounding rounding) {
  const int64_t beyond_first = length - size;
  if (rounding == Rounding::down) return beyond_first < 0 ? 0 : 1 + beyond_first / stride;
  // Division rounds towards zero, which is already upwards for a negative number.
  return 1 + (beyond_first > 0 ? ceil_div<int64_t>(beyond_first, stride) : beyond_first / stride);
}

}  // namespace fastnet::layers
