#pragma once

#include <cstdint>

#include "fastnet/core/cut.h"
#include "fastnet/data/image.h"

namespace fastnet::data {

// Grey is copied to each channel, and RGB becomes grey; other channel counts must be equal.
bool can_convert(int from_channels, int to_channels);

// Fills `out`, an image of `shape`. Scaling is bilinear and averages when it shrinks, as
// Pillow's does. Without scaling the pixels are copied exactly.
void resample(ImageView source, const Cut& cut, Shape shape, uint8_t* out);

}  // namespace fastnet::data
