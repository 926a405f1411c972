#pragma once

// bfloat16 on the host: the upper half of a float's bits.

#include <bit>
#include <cmath>
#include <cstdint>

namespace fastnet::bfloat16 {

inline float to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// To the nearest, and ties to even.
inline uint16_t from_float(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace fastnet::bfloat16
