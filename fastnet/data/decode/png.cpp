#include <png.h>

#include <algorithm>
#include <new>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

[[noreturn]] void on_png_error(png_structp /*png*/, const char* message) {
  throw DamagedImage(message);
}

void on_png_warning(png_structp /*png*/, const char* /*message*/) {}

void read_png_bytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw DamagedImage("is cut off");
  std::copy_n(rest.begin(), count, out);
  rest.remove_prefix(count);
}

struct PngReader {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_png_error, on_png_warning);
  png_infop info = png_create_info_struct(png);

  PngReader() = default;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
};

}  // namespace

int decode_png(std::string_view bytes, Image& image, const Conversion& conversion) {
  const PngReader reader;
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, read_png_bytes);
  // Skips text, colour profiles and the like, which libpng would take any amount of memory for.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, info);
  const auto height = static_cast<int>(png_get_image_height(png, info));
  const auto width = static_cast<int>(png_get_image_width(png, info));
  check_pixel_limit(height, width);

  png_set_expand(png);  // palettes, and grey of fewer than 8 bits
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const Shape shape{png_get_channels(png, info), height, width};
  const size_t row_bytes = png_get_rowbytes(png, info);
  image.shape = shape;
  image.pixels.resize(height * row_bytes);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < height; ++y) png_read_row(png, &image.pixels[y * row_bytes], nullptr);
  }
  if (png_get_bit_depth(png, info) == 16) {
    std::vector<float> values(shape.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(image.pixels[2 * i] << 8 | image.pixels[2 * i + 1]);
    }
    convert_deep(values, shape, {0, 65535}, /*floating=*/false, conversion, image);
  }
  remove_alpha(image, conversion);

  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_bytes, &exif);
  return exif_orientation({reinterpret_cast<const char*>(exif), exif_bytes});
}

}  // namespace fastnet::data
