#pragma once

#include <span>

#include "fastnet/core/device.h"

namespace fastnet {

// Copies host memory to the device. Blocks.
inline void upload(Device& device, float* to, std::span<const float> values) {
  device.main_queue().copy(to, values.data(), values.size_bytes());
  device.main_queue().synchronize();
}

}  // namespace fastnet
