#include "fastnet/data/decode/decode.h"

#include <fmt/core.h>

#include <array>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

using namespace std::string_view_literals;

using Decoder = int (*)(std::string_view, Image&, const Conversion&);

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8"); }

// For any format but JPEG; null if there is none.
Decoder decoder_for(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return decode_png;
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return decode_webp;
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(mark)) return decode_tiff;
  }
  const bool is_bmp = bytes.starts_with("BM") && has_at(bytes, 15, "\0"sv);
  if (is_bmp || bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a"))
    return decode_bmp_or_gif;
  const bool is_pnm = bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6' &&
                      " \t\r\n"sv.find(bytes[2]) != std::string_view::npos;
  return is_pnm ? decode_pnm : nullptr;
}

std::string why_not_read(std::string_view bytes) {
  struct Signature {
    size_t offset;
    std::string_view bytes;
    const char* format;
  };
  constexpr std::array<Signature, 9> kOthers{{{4, "ftypavi", "AVIF"},
                                              {4, "ftyphe", "HEIC"},
                                              {4, "ftypmif1", "HEIC"},
                                              {4, "JXL ", "JPEG XL"},
                                              {0, "\xff\x0a", "JPEG XL"},
                                              {4, "jP  ", "JPEG 2000"},
                                              {128, "DICM", "DICOM"},
                                              {0, "%PDF", "PDF"},
                                              {0, "8BPS", "Photoshop"}}};
  if (bytes.empty()) return "is empty";
  for (const auto& [offset, mark, format] : kOthers) {
    if (!has_at(bytes, offset, mark)) continue;
    return fmt::format("is in the {} format, which is not read; make a copy as PNG or JPEG",
                       format);
  }
  if (bytes.starts_with('<')) return "is HTML or XML, as a failed download leaves, and no image";
  return "is neither a JPEG nor a PNG image, nor WebP, TIFF, BMP, GIF or PNM";
}

}  // namespace

void check_pixel_limit(int64_t height, int64_t width) {
  if (height < 1 || width < 1) throw DamagedImage("has no pixels");
  if (height > kMaxImagePixels / width) {
    throw DamagedImage(
        fmt::format("has {}x{} pixels, past the limit of {}", height, width, kMaxImagePixels));
  }
}

bool has_image_signature(std::string_view start) {
  return is_jpeg(start) || decoder_for(start) != nullptr;
}

void decode_image(std::string_view bytes, const std::string& name, Shape enough, Image& image,
                  const Conversion& conversion) {
  try {
    if (!has_image_signature(bytes)) throw DamagedImage(why_not_read(bytes));
    const int orientation = is_jpeg(bytes) ? decode_jpeg(bytes, enough, image)
                                           : decoder_for(bytes)(bytes, image, conversion);
    turn_upright(image, orientation);
  } catch (const DamagedImage& error) {
    throw DamagedImage(name + ": " + error.what());
  }
  if (conversion.survey != nullptr) ++conversion.survey->images;
}

}  // namespace fastnet::data
