#pragma once

// The rules on shapes that several layers share.

#include <fastnet/layer.h>

#include <optional>

namespace fastnet::layers {

inline constexpr Range kPositive{1, kMaxExampleElements};
inline constexpr Range kWindowSide{1, kMaxWindowSide};
inline constexpr Range kWindowOffset{0, kMaxWindowSide};

// Each input as an image. In cuda-convnet's dialects, `channels` may cut a vector into one.
Shapes read_images(Options& options, const Shapes& in);

void require_equal_lengths(Options& options, const Shapes& in);

// Numbers with an x between them, as in 1x7. Empty unless all are whole and in range.
std::vector<int> parse_sizes(const std::string& text, Range range);

// For each input a height and a width, or one number for both. Without a fallback it is required.
std::vector<Extent> read_pairs(Options& options, std::string_view key, std::optional<int> fallback,
                               Range range);

// `groups`, which must divide the channels.
int read_groups(Options& options, Shape in, std::optional<int> fallback = std::nullopt);

// How many pixels a window reaches over.
inline int span(const Window& window, int Extent::*axis) {
  return (window.size.*axis - 1) * window.dilation.*axis + 1;
}

struct Padding {
  Extent before;  // above and to the left
  Extent after;
  bool same = false;  // it settles the output's size, whatever `round` says
};
// `padding` for each image and its window: a pair, or TensorFlow's `same`.
std::vector<Padding> read_padding(Options& options, const Shapes& images,
                                  const std::vector<Window>& windows);

enum class Rounding {
  up,    // as the old trainers: windows cover every pixel, and the last may hang over the edge
  down,  // as PyTorch: every window fits, and the last pixels may be left out
};
Rounding read_rounding(Options& options);

int64_t window_count(int64_t length, int size, int stride, Rounding rounding);

}  // namespace fastnet::layers
