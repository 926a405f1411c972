#include <algorithm>
#include <utility>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {

int exif_orientation(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x0112;
  constexpr uint64_t kEntryBytes = 12;  // tag, type, count and value
  const bool big_endian = tiff.starts_with("MM");
  const auto number = [&](uint64_t at, uint64_t bytes) {
    uint64_t value = 0;
    for (uint64_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t orientation = number(entry + 8, 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

void turn_upright(Image& image, int orientation) {
  if (orientation == 1) return;
  const Shape from = image.shape;
  const bool swap = swaps_axes(orientation);
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Image upright;
  upright.resize(swap ? Shape{from.channels, from.width, from.height} : from);
  for (int row = 0; row < from.height; ++row) {
    const int y = from_bottom ? from.height - 1 - row : row;
    for (int column = 0; column < from.width; ++column) {
      const int x = from_right ? from.width - 1 - column : column;
      std::copy_n(
          &image.pixels[from.index(0, row, column)], from.channels,
          &upright.pixels[swap ? upright.shape.index(0, x, y) : upright.shape.index(0, y, x)]);
    }
  }
  image = std::move(upright);
}

}  // namespace fastnet::data
