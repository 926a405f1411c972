#pragma once

#include <string>
#include <string_view>

#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/image.h"

namespace fastnet::data {

inline constexpr uint64_t kMaxImageFileBytes = uint64_t{1} << 30;
inline constexpr Shape kFullSize{1, INT32_MAX, INT32_MAX};

// Decodes a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM file, told apart by content, to upright 8-bit
// grey or RGB. Of several frames it takes the first. A JPEG may come out halved, up to three times,
// while it is no smaller than `enough`. Throws a DamagedImage that starts with `name`.
void decode_image(std::string_view bytes, const std::string& name, Shape enough, Image& image,
                  const Conversion& conversion = {});

// Whether a file that starts with these bytes is in one of those formats.
inline constexpr size_t kSignatureBytes = 16;
bool has_image_signature(std::string_view start);

// The shape of a JPEG file that suits a GPU's decoder: baseline, in colour, upright, not cut off,
// and neither tiny nor so large that decoding it at a reduced scale would be quicker.
std::optional<Shape> ordinary_jpeg_shape(std::string_view bytes);

}  // namespace fastnet::data
