#include <stb/stb_image.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

// Given a plain buffer, stb_image would make up zeros for what is cut off.
struct Input {
  std::string_view rest;
  bool overrun = false;

  static int read(void* user, char* out, int wanted) {
    auto& input = *static_cast<Input*>(user);
    input.overrun = input.overrun || input.rest.empty();
    const size_t count = input.rest.copy(out, wanted);
    input.rest.remove_prefix(count);
    return static_cast<int>(count);
  }
  static void skip(void* user, int count) {
    std::string_view& rest = static_cast<Input*>(user)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* user) { return static_cast<Input*>(user)->rest.empty() ? 1 : 0; }
};

[[noreturn]] void fail(std::string_view bytes) {
  throw DamagedImage(bytes.starts_with("BM")
                         ? "is a BMP file that is damaged, cut off or run-length encoded"
                         : "is a GIF file that is damaged or cut off");
}

}  // namespace

int decode_bmp_or_gif(std::string_view bytes, Image& image, const Conversion& conversion) {
  Shape shape;
  if (stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                            static_cast<int>(bytes.size()), &shape.width, &shape.height,
                            &shape.channels) == 0) {
    fail(bytes);
  }
  // A BMP file that starts with its top row has a negative height.
  check_pixel_limit(std::abs(int64_t{shape.height}), shape.width);
  const stbi_io_callbacks callbacks{Input::read, Input::skip, Input::at_end};
  Input input{bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&callbacks, &input, &shape.width, &shape.height, &shape.channels, 0),
      stbi_image_free);
  if (!pixels || input.overrun) fail(bytes);
  image.resize(shape);
  std::copy_n(pixels.get(), shape.size(), image.pixels.begin());
  remove_alpha(image, conversion);
  drop_unused_colour(image);
  return 1;
}

}  // namespace fastnet::data
