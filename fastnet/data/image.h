#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/core/error.h"
#include "fastnet/core/shape.h"

namespace fastnet::data {

// The largest image that is read: 16384 x 8192, for example.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

// Bytes, channel last, that belong to someone else.
struct ImageView {
  const uint8_t* pixels = nullptr;
  Shape shape;
};

struct Image {
  std::vector<uint8_t> pixels;
  Shape shape;

  ImageView view() const { return {pixels.data(), shape}; }
  void resize(Shape to) {
    shape = to;
    pixels.resize(to.size());
  }
};

// The shape of an array's images. Throws an InputError that names the limit if it is too large.
Shape checked_shape(int64_t channels, int64_t height, int64_t width, const std::string& origin);

// A file that should hold an image does not. Training skips it; anything else reports it.
class DamagedImage : public InputError {
 public:
  using InputError::InputError;
};

// How images that are not plain 8-bit pixels become such. One rule serves a whole data set, so
// that its images stay comparable.
struct PixelRules {
  struct ValueRange {
    double low = 0;   // becomes 0
    double high = 0;  // becomes 255

    bool operator==(const ValueRange&) const = default;
  };
  enum class Background { none, black, white };  // behind transparent pixels; none drops alpha

  std::optional<ValueRange> range;  // of 16-bit and floating-point values
  std::optional<Background> background;
};

struct FilePlace {
  std::string_view path;
  uint64_t offset = 0;
};

// Numbered images, in memory or in files. Any thread may read them.
class ImageSource {
 public:
  virtual ~ImageSource() = default;

  virtual size_t size() const = 0;
  // The shape of them all, if they lie decoded.
  virtual std::optional<Shape> shape() const = 0;
  virtual std::string name(size_t image) const = 0;
  // What the image is known by wherever the data set is moved, and whatever is added to it.
  virtual std::string key(size_t image) const { return std::to_string(image); }
  // The view may point into `scratch`. A decoder may shrink the image as long as it keeps the
  // height and width of `enough`. Throws DamagedImage.
  virtual ImageView read(size_t image, Shape enough, Image& scratch) const = 0;

  // For a device that fetches images itself: the bytes of the image's file, if it is one,
  virtual std::string encoded(size_t /*image*/) const { return {}; }
  // and where its pixels lie, if they do so in a file that is laid out for direct reads.
  virtual std::optional<FilePlace> place(size_t /*image*/) const { return {}; }
};

}  // namespace fastnet::data
