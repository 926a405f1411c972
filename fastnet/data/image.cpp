#include "fastnet/data/image.h"

#include <fmt/core.h>

#include "fastnet/core/preprocessing.h"

namespace fastnet::data {

Shape checked_shape(int64_t channels, int64_t height, int64_t width, const std::string& origin) {
  const auto side = [](int64_t size) { return size > kMaxInputSide ? 0 : static_cast<int>(size); };
  const Shape shape{side(channels), side(height), side(width)};
  if (channels < 1 || height < 1 || width < 1 || !is_input_shape(shape)) {
    throw InputError(
        fmt::format("{}: has the size {}x{}x{}, but each number must be from 1 to the "
                    "limit of {}, with at most {} values in all",
                    origin, channels, height, width, kMaxInputSide, kMaxInputValues));
  }
  return shape;
}

}  // namespace fastnet::data
