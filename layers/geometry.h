#pragma once

// The rules on shapes that several layers share.

#include <fastnet/layer.h>

namespace fastnet::layers {

inline constexpr Range kPositive{1, kMaxExampleElements};
inline constexpr Range kWindowSide{1, kMaxWindowSide};
inline constexpr Range kWindowOffset{0, kMaxWindowSide};

// Each input as an image. In cuda-convnet's dialects, `channels` may cut a vector into one.
Shapes read_images(Options& options, const Shapes& in);

void require_equal_lengths(Options& options, const Shapes& in);

enum class Rounding {
  up,    // as the old trainers: windows cover every pixel, and the last may hang over the edge
  down,  // as PyTorch: every window fits, and the last pixels may be left out
};
Rounding read_rounding(Options& options);

int64_t window_count(int64_t length, int size, int stride, Rounding rounding);

}  // namespace fastnet::layers
