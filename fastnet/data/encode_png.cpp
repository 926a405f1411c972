#include "fastnet/data/encode_png.h"

#include <png.h>

namespace fastnet::data {

std::string encode_png(ImageView image) {
  const bool colour = image.shape.channels == 3;
  std::vector<uint8_t> pixels;
  for (int64_t i = 0; i < image.shape.size(); i += colour ? 1 : image.shape.channels) {
    pixels.push_back(image.pixels[i]);
  }
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = image.shape.width;
  header.height = image.shape.height;
  header.format = colour ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string png(bytes, '\0');
  if (png_image_write_to_memory(&header, png.data(), &bytes, 0, pixels.data(), 0, nullptr) == 0) {
    throw Error(std::string("cannot write a PNG image: ") +
                static_cast<const char*>(header.message));
  }
  return png.substr(0, bytes);
}

}  // namespace fastnet::data
