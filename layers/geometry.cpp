#include "layers/geometry.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "parser/text.h"
#include "parser/values.h"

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

std::vector<int> parse_sizes(const std::string& text, Range range) {
  std::vector<int> sizes;
  for (const std::string& item : parser::split_list(parser::lower(text), 'x')) {
    const std::optional<int64_t> size = parser::parse_integer(item);
    if (!size || static_cast<double>(*size) < range.min || static_cast<double>(*size) > range.max) {
      return {};
    }
    sizes.push_back(static_cast<int>(*size));
  }
  return sizes;
}

std::vector<Extent> read_pairs(Options& options, std::string_view key, std::optional<int> fallback,
                               Range range) {
  std::vector<Extent> pairs;
  if (options.get<std::string>(key, "").find_first_of("xX") == std::string::npos) {
    for (const int both : fallback ? options.get_each(key, *fallback, range)
                                   : options.require_each<int>(key, range)) {
      pairs.push_back({both, both});
    }
    return pairs;
  }
  for (const std::string& text : options.get_each<std::string>(key, "")) {
    std::vector<int> sizes = parse_sizes(text, range);
    if (sizes.empty() || sizes.size() > 2) {
      options.reject(key, fmt::format("{} must be a whole number from {} to the limit of {}, or a "
                                      "height and a width such as 1x7, not {}",
                                      key, range.min, range.max, parser::quote(text)));
      sizes = {1};
    }
    pairs.push_back({sizes.front(), sizes.back()});
  }
  return pairs;
}

int read_groups(Options& options, Shape in, std::optional<int> fallback) {
  const int groups = fallback ? options.get("groups", *fallback, kPositive)
                              : options.require<int>("groups", kPositive);
  if (in.channels % groups == 0) return groups;
  options.misfit("groups",
                 fmt::format("groups ({}) must divide channels ({})", groups, in.channels));
  return 1;
}

std::vector<Padding> read_padding(Options& options, const Shapes& images,
                                  const std::vector<Window>& windows) {
  std::vector<Padding> paddings;
  if (options.get<std::string>("padding", "") != "same") {
    for (const Extent pair : read_pairs(options, "padding", 0, kWindowOffset)) {
      paddings.push_back({pair, pair});
    }
    return paddings;
  }
  // Just enough for ceil(length / stride) windows. An odd pixel goes after the image.
  for (size_t i = 0; i < images.size(); ++i) {
    const auto total = [&](int length, int Extent::*axis) {
      return std::max(span(windows[i], axis) - 1 - (length - 1) % windows[i].stride.*axis, 0);
    };
    const int rows = total(images[i].height, &Extent::height);
    const int columns = total(images[i].width, &Extent::width);
    paddings.push_back({{rows / 2, columns / 2}, {rows - rows / 2, columns - columns / 2}, true});
  }
  return paddings;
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
