#pragma once

// Seeded random numbers that are the same with every compiler and on every device,
// which <random>'s distributions are not.

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

#include "fastnet/core/portable.h"

namespace fastnet {

inline constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15ULL;

// Derives an unrelated key from `key` and `value`, with SplitMix64's finaliser.
FASTNET_HOST_DEVICE constexpr uint64_t mix(uint64_t key, uint64_t value) {
  uint64_t z = key + kGoldenGamma * (value + 1);
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

constexpr uint64_t mix(uint64_t key, std::string_view text) {
  for (const char c : text) key = mix(key, uint64_t{static_cast<unsigned char>(c)});
  return key;
}

class Random {
 public:
  explicit Random(uint64_t seed) : key_(mix(0, seed)) {}

  uint64_t bits() { return mix(key_, drawn_++); }
  // In [0, bound). The bias is below bound / 2^64.
  uint64_t below(uint64_t bound) { return bits() % bound; }
  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  // Mean 0 and deviation 1, by Box and Muller's method.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  uint64_t key_;
  uint64_t drawn_ = 0;
};

}  // namespace fastnet
