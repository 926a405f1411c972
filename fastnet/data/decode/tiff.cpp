#include <fmt/core.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

thread_local std::array<char, 200> latest_error;

[[gnu::format(printf, 2, 0)]] void keep_error(const char* /*module*/, const char* format,
                                              va_list arguments) {
  std::vsnprintf(latest_error.data(), latest_error.size(), format, arguments);
}

[[noreturn]] void fail() {
  throw DamagedImage(fmt::format("is a TIFF file that cannot be read: {}", latest_error.data()));
}

// libtiff's view of a file in memory.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    [[maybe_unused]] static const bool kQuiet = [] {
      TIFFSetWarningHandler(nullptr);
      TIFFSetErrorHandler(keep_error);
      return true;
    }();
    latest_error = {};
    tiff_.reset(TIFFClientOpen(
        "", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return static_cast<TiffFile*>(file)->bytes_.size(); },
        nullptr, nullptr));
    if (!tiff_) fail();
  }

  TIFF* get() const { return tiff_.get(); }

  template <class T = uint16_t>
  T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

 private:
  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted) {
    auto& file = *static_cast<TiffFile*>(handle);
    if (file.at_ > file.bytes_.size()) return 0;
    const size_t count = file.bytes_.copy(static_cast<char*>(out), wanted, file.at_);
    file.at_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& file = *static_cast<TiffFile*>(handle);
    if (whence == SEEK_CUR) offset += file.at_;
    if (whence == SEEK_END) offset += file.bytes_.size();
    return file.at_ = offset;
  }

  std::string_view bytes_;
  uint64_t at_ = 0;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// Stored values of type T, from strips or tiles that hold all channels or one each.
template <class T, class Out>
void read_values(const TiffFile& file, Shape shape, Out* out) {
  TIFF* const tiff = file.get();
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const int64_t columns = tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : shape.width;
  const int64_t rows =
      tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
            : std::min<int64_t>(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), shape.height);
  check_pixel_limit(rows, columns);
  const int together =
      file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : shape.channels;
  std::vector<T> block(rows * columns * together);
  const auto bytes = static_cast<tmsize_t>(block.size() * sizeof(T));
  const auto copy_block = [&](uint16_t plane, int top, int left) {
    const tmsize_t got =
        tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.data(),
                                    bytes)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), bytes);
    if (got < 0) fail();
    for (int y = 0; y < rows && top + y < shape.height; ++y) {
      for (int x = 0; x < columns && left + x < shape.width; ++x) {
        std::copy_n(&block[(y * columns + x) * together], together,
                    out + shape.index(plane, top + y, left + x));
      }
    }
  };
  for (int plane = 0; plane < shape.channels / together; ++plane) {
    for (int top = 0; top < shape.height; top += static_cast<int>(rows)) {
      for (int left = 0; left < shape.width; left += static_cast<int>(columns)) {
        copy_block(plane, top, left);
      }
    }
  }
}

template <class T>
void read_deep(const TiffFile& file, Shape shape, const Conversion& conversion, Image& image) {
  using Limits = std::numeric_limits<T>;
  std::vector<float> values(shape.size());
  read_values<T>(file, shape, values.data());
  const ValueRange full =
      Limits::is_integer ? ValueRange{Limits::min(), Limits::max()} : ValueRange{0, 1};
  convert_deep(values, shape, full, !Limits::is_integer, conversion, image);
}

// Grey or RGB in whole bytes, which keep their depth and their alpha. False for any other kind.
bool read_plain(const TiffFile& file, Shape shape, const Conversion& conversion, Image& image) {
  const int colours = shape.channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
  if (file.field(TIFFTAG_PHOTOMETRIC) != colours) return false;
  const int bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int format = file.field(TIFFTAG_SAMPLEFORMAT);
  if (bits == 8) {
    image.resize(shape);
    read_values<uint8_t>(file, shape, image.pixels.data());
  } else if (format == SAMPLEFORMAT_IEEEFP && (bits == 32 || bits == 64)) {
    (bits == 32 ? read_deep<float> : read_deep<double>)(file, shape, conversion, image);
  } else if (format == SAMPLEFORMAT_INT && (bits == 16 || bits == 32)) {
    (bits == 16 ? read_deep<int16_t> : read_deep<int32_t>)(file, shape, conversion, image);
  } else if (format == SAMPLEFORMAT_UINT && (bits == 16 || bits == 32)) {
    (bits == 16 ? read_deep<uint16_t> : read_deep<uint32_t>)(file, shape, conversion, image);
  } else {
    return false;
  }
  return true;
}

}  // namespace

int decode_tiff(std::string_view bytes, Image& image, const Conversion& conversion) {
  const TiffFile file(bytes);
  const auto height = file.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const auto width = file.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  check_pixel_limit(height, width);
  if (TIFFIsTiled(file.get()) != 0) {
    check_pixel_limit(file.field<uint32_t>(TIFFTAG_TILELENGTH),
                      file.field<uint32_t>(TIFFTAG_TILEWIDTH));
  }
  const Shape shape{file.field(TIFFTAG_SAMPLESPERPIXEL), static_cast<int>(height),
                    static_cast<int>(width)};
  if (shape.channels < 1 || shape.channels > 4) {
    throw DamagedImage(fmt::format(
        "has {} bands, past the limit of 4; a .npy array may have any number", shape.channels));
  }
  const int orientation = file.field(TIFFTAG_ORIENTATION);
  if (read_plain(file, shape, conversion, image)) {
    remove_alpha(image, conversion);
    return orientation;
  }
  // Asked for the file's own orientation, libtiff turns nothing.
  std::vector<uint32_t> rgba(shape.positions());
  if (TIFFReadRGBAImageOriented(file.get(), width, height, rgba.data(), orientation, 1) == 0)
    fail();
  image.resize({4, shape.height, shape.width});
  std::memcpy(image.pixels.data(), rgba.data(), image.pixels.size());
  remove_alpha(image, conversion);
  drop_unused_colour(image);
  return orientation;
}

}  // namespace fastnet::data
