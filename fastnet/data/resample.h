#pragma once

#include <cstdint>

#include "fastnet/data/image.h"

namespace fastnet::data {

// What to take along one axis: the source's [begin, begin + length) is scaled to `scaled` pixels,
// and the output starts at `offset` of those. Where it reaches outside them it is black.
struct Extent {
  int begin = 0;
  int length = 0;
  int scaled = 0;
  int offset = 0;
};

struct Cut {
  Extent rows;
  Extent columns;
};

// Grey is copied to each channel, and RGB becomes grey; other channel counts must be equal.
bool can_convert(int from_channels, int to_channels);

// Fills `out`, an image of `shape`. Scaling is bilinear and averages when it shrinks, as
// Pillow's does. Without scaling the pixels are copied exactly.
void resample(ImageView source, const Cut& cut, Shape shape, uint8_t* out);

}  // namespace fastnet::data
