// Netpbm's PBM, PGM and PPM, as text or as bytes. Its own library can only read from a FILE, and
// ends the process on an error.

#include <algorithm>
#include <charconv>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

void skip_blanks(std::string_view& rest) {
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n\v\f"), rest.size()));
    if (!rest.starts_with('#')) return;
    rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
  }
}

int read_number(std::string_view& rest, size_t most_digits = 10) {
  skip_blanks(rest);
  int number = 0;
  const auto [end, error] =
      std::from_chars(rest.data(), rest.data() + std::min(rest.size(), most_digits), number);
  if (error != std::errc() || number < 0) throw DamagedImage("is a damaged or cut off PNM file");
  rest.remove_prefix(end - rest.data());
  return number;
}

}  // namespace

int decode_pnm(std::string_view bytes, Image& image, const Conversion& conversion) {
  const int kind = (bytes[1] - '1') % 3;  // bits, grey or colour
  const bool is_text = bytes[1] <= '3';
  std::string_view rest = bytes.substr(2);
  const int width = read_number(rest);
  const Shape shape{kind == 2 ? 3 : 1, read_number(rest), width};
  const int white = kind == 0 ? 1 : read_number(rest);
  check_pixel_limit(shape.height, shape.width);
  if (white < 1 || white > 65535) throw DamagedImage("has a largest value outside 1 to 65535");

  const int64_t row_bytes =
      kind == 0 && !is_text ? (width + 7) / 8 : shape.index(0, 1, 0) * (white > 255 ? 2 : 1);
  if (std::ssize(rest) <= row_bytes * shape.height / (is_text ? 2 : 1)) {
    throw DamagedImage("is cut off");
  }
  const auto byte = [raster = rest.substr(1)](int64_t i) {
    return static_cast<uint8_t>(raster[i]);
  };
  const auto stored = [&](int64_t i) -> int {
    if (is_text) return read_number(rest, kind == 0 ? 1 : 10);
    if (kind == 0) return byte(i / width * row_bytes + i % width / 8) >> (7 - i % width % 8) & 1;
    return white > 255 ? byte(2 * i) << 8 | byte(2 * i + 1) : byte(i);
  };
  const ValueRange full{0, static_cast<double>(white)};
  if (white > 255) {
    std::vector<float> values(shape.size());
    for (int64_t i = 0; i < shape.size(); ++i) values[i] = static_cast<float>(stored(i));
    convert_deep(values, shape, full, /*floating=*/false, conversion, image);
    return 1;
  }
  image.resize(shape);
  for (int64_t i = 0; i < shape.size(); ++i) {
    image.pixels[i] = to_byte(kind == 0 ? 1 - stored(i) : stored(i), full, /*floating=*/false);
  }
  return 1;
}

}  // namespace fastnet::data
