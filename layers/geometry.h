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

// How many windows it takes to cover `length` pixels: the last may hang over the edge.
int64_t window_count(int64_t length, int size, int stride);

}  // namespace fastnet::layers
