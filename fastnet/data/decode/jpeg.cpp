// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <cstdio>

#include <jpeglib.h>

#include <jerror.h>

#include <algorithm>
#include <array>
#include <utility>

#include "fastnet/data/decode/codecs.h"
#include "fastnet/data/decode/decode.h"

namespace fastnet::data {
namespace {

[[noreturn]] void on_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw DamagedImage(message.data());
}

// libjpeg only warns when it makes pixels up. Its other warnings are common and harmless.
void on_jpeg_message(j_common_ptr common, int level) {
  if (level >= 0) return;
  const auto* jpeg = reinterpret_cast<j_decompress_ptr>(common);
  const int code = common->err->msg_code;
  // A baseline file that lacks only its end marker is whole. If it lacks more, HIT_MARKER follows.
  const bool cut_off = code == JWRN_JPEG_EOF && (jpeg->progressive_mode || jpeg->arith_code);
  if (cut_off || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    on_jpeg_error(common);
  }
}

// Each scan of a progressive file is a pass over the whole image. Real ones have about ten.
void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > 500) {
    throw DamagedImage("has more than the limit of 500 scans");
  }
}

int orientation_of(const jpeg_decompress_struct& jpeg) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  for (auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExif)) return exif_orientation(data.substr(kExif.size()));
  }
  return 1;
}

// Other scales exist, but have no SIMD code and so take longer than the full size.
int shrink_factor(const jpeg_decompress_struct& jpeg, Shape enough) {
  int factor = 8;
  while (factor > 1 && (static_cast<int>(jpeg.image_height) / factor < enough.height ||
                        static_cast<int>(jpeg.image_width) / factor < enough.width)) {
    factor /= 2;
  }
  return factor;
}

// The inks are stored inverted, as Adobe's programs have it: 255 is none.
void cmyk_to_rgb(Image& image) {
  const int64_t positions = image.shape.positions();
  for (int64_t i = 0; i < positions; ++i) {
    const int black = image.pixels[4 * i + 3];
    for (int c = 0; c < 3; ++c)
      image.pixels[3 * i + c] = (image.pixels[4 * i + c] * black + 127) / 255;
  }
  image.resize({3, image.shape.height, image.shape.width});
}

// Owns libjpeg's state for one file.
class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_jpeg_error;
    errors_.emit_message = on_jpeg_message;
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  jpeg_decompress_struct& read_header(std::string_view bytes) {
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    return jpeg_;
  }

 private:
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  jpeg_decompress_struct jpeg_{};
};

// 4:4:4, 4:2:2 or 4:2:0.
bool has_usual_sampling(const jpeg_decompress_struct& jpeg) {
  const auto blocks = [&](int c) {
    return jpeg.comp_info[c].h_samp_factor * jpeg.comp_info[c].v_samp_factor;
  };
  return jpeg.max_h_samp_factor <= 2 && jpeg.max_v_samp_factor <= jpeg.max_h_samp_factor &&
         blocks(1) == 1 && blocks(2) == 1;
}

}  // namespace

std::optional<Shape> ordinary_jpeg_shape(std::string_view bytes) {
  if (!bytes.starts_with("\xff\xd8") || !bytes.ends_with("\xff\xd9")) return {};
  JpegReader reader;
  const jpeg_decompress_struct& jpeg = reader.read_header(bytes);
  const Shape shape{3, static_cast<int>(jpeg.image_height), static_cast<int>(jpeg.image_width)};
  const bool baseline = !jpeg.progressive_mode && !jpeg.arith_code && jpeg.comps_in_scan == 3;
  const bool sized = std::min(shape.height, shape.width) >= 64 && shape.positions() <= 1 << 20;
  const bool ordinary = jpeg.jpeg_color_space == JCS_YCbCr && baseline && sized &&
                        has_usual_sampling(jpeg) && orientation_of(jpeg) == 1;
  return ordinary ? std::optional(shape) : std::nullopt;
}

int decode_jpeg(std::string_view bytes, Shape enough, Image& image) {
  JpegReader reader;
  jpeg_decompress_struct& jpeg = reader.read_header(bytes);
  check_pixel_limit(jpeg.image_height, jpeg.image_width);
  if (jpeg.out_color_space == JCS_UNKNOWN) throw DamagedImage("is not grey, RGB or CMYK");
  const int orientation = orientation_of(jpeg);
  if (swaps_axes(orientation)) std::swap(enough.height, enough.width);
  jpeg.scale_num = 1;
  jpeg.scale_denom = shrink_factor(jpeg, enough);

  jpeg_start_decompress(&jpeg);
  image.resize({jpeg.output_components, static_cast<int>(jpeg.output_height),
                static_cast<int>(jpeg.output_width)});
  while (jpeg.output_scanline < jpeg.output_height) {
    uint8_t* row = &image.pixels[image.shape.index(0, static_cast<int>(jpeg.output_scanline), 0)];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (jpeg.out_color_space == JCS_CMYK) cmyk_to_rgb(image);
  return orientation;
}

}  // namespace fastnet::data
