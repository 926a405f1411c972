#pragma once

// The parts of decode_image(). They throw a DamagedImage that gives only the cause.
//
// libjpeg and libpng call error handlers that must not return. Ours throw, which unwinds through
// C code on every platform that has unwind tables, as 64-bit Linux does.

#include <string_view>

#include "fastnet/data/decode/conversion.h"

namespace fastnet::data {

// Each returns the EXIF orientation, which it has not applied.
int decode_jpeg(std::string_view bytes, Shape enough, Image& image);
int decode_png(std::string_view bytes, Image& image, const Conversion& conversion = {});
int decode_webp(std::string_view bytes, Image& image, const Conversion& conversion);
int decode_tiff(std::string_view bytes, Image& image, const Conversion& conversion);
int decode_bmp_or_gif(std::string_view bytes, Image& image, const Conversion& conversion);
int decode_pnm(std::string_view bytes, Image& image, const Conversion& conversion);

// Called before any memory is taken for the pixels.
void check_pixel_limit(int64_t height, int64_t width);

// From 1 (upright) to 8. `tiff` is an EXIF block from its byte-order mark on; a bad one gives 1.
int exif_orientation(std::string_view tiff);
constexpr bool swaps_axes(int orientation) { return orientation >= 5; }
void turn_upright(Image& image, int orientation);

}  // namespace fastnet::data
