#pragma once

#include <cstdint>

#include "fastnet/core/portable.h"

namespace fastnet {

// What to take of an image along one axis: [begin, begin + length) is scaled to `scaled` pixels,
// and the output starts at `offset` of those. Where it reaches outside them it is black.
struct AxisCut {
  int begin = 0;
  int length = 0;
  int scaled = 0;
  int offset = 0;
};

struct Cut {
  AxisCut rows;
  AxisCut columns;
  bool reflect = false;  // outside the scaled image lies its mirror image, rather than black
};

// Where `position` is mirrored to within [0, length). The edge is not repeated, as in PyTorch.
FASTNET_HOST_DEVICE constexpr int reflected_position(int position, int length) {
  if (length == 1) return 0;
  const int folded = (position < 0 ? -position : position) % (2 * length - 2);
  return folded < length ? folded : 2 * length - 2 - folded;
}

// What a colour pixel becomes in a grey cut: the luma of ITU-R 601, in 16-bit fixed point.
FASTNET_HOST_DEVICE constexpr uint8_t luma_of(const uint8_t* rgb) {
  return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
}

}  // namespace fastnet
