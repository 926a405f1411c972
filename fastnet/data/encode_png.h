#pragma once

#include <string>

#include "fastnet/data/image.h"

namespace fastnet::data {

// The bytes of a PNG file. Three channels are colours; of any other number it takes the first.
std::string encode_png(ImageView image);

}  // namespace fastnet::data
