#include "fastnet/data/decode/decode.h"

#include <fmt/core.h>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {

void check_pixel_limit(int64_t height, int64_t width) {
  if (height * width > kMaxImagePixels) {
    throw DamagedImage(
        fmt::format("has {}x{} pixels, past the limit of {}", height, width, kMaxImagePixels));
  }
}

void decode_image(std::string_view bytes, const std::string& name, Shape enough, Image& image) {
  try {
    if (bytes.starts_with("\xff\xd8")) {
      turn_upright(image, decode_jpeg(bytes, enough, image));
    } else if (bytes.starts_with("\x89PNG")) {
      turn_upright(image, decode_png(bytes, image));
    } else {
      throw DamagedImage(bytes.empty() ? "is empty" : "is neither a JPEG nor a PNG image");
    }
  } catch (const DamagedImage& error) {
    throw DamagedImage(name + ": " + error.what());
  }
}

}  // namespace fastnet::data
