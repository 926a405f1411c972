#pragma once

#include <cstdint>
#include <string>

#include "fastnet/core/portable.h"

namespace fastnet {

// The size of one example. A flat vector is N x 1 x 1.
// In memory the channel varies fastest, then the column, then the row (NHWC).
struct Shape {
  int channels = 1;
  int height = 1;
  int width = 1;

  FASTNET_HOST_DEVICE constexpr int64_t positions() const { return int64_t{height} * width; }
  FASTNET_HOST_DEVICE constexpr int64_t size() const { return positions() * channels; }
  FASTNET_HOST_DEVICE constexpr int64_t index(int channel, int row, int column) const {
    return (int64_t{row} * width + column) * channels + channel;
  }
  bool operator==(const Shape&) const = default;
};

// "3x224x224"
inline std::string to_string(Shape shape) {
  return std::to_string(shape.channels) + "x" + std::to_string(shape.height) + "x" +
         std::to_string(shape.width);
}

}  // namespace fastnet
