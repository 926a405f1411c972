#include "fastnet/net/initializer.h"

#include <algorithm>

namespace fastnet {

Initializer constant(float value) {
  return [value](Random& /*random*/, std::span<float> out) { std::ranges::fill(out, value); };
}

// Box and Muller's method gives a pair from each draw. Draws are keyed by position, so the values
// do not depend on the number of threads.
Initializer normal(float deviation, float mean) {
  return [deviation, mean](Random& random, std::span<float> out) {
    constexpr int64_t kWorthThreads = 1 << 16;
    const uint64_t key = random.bits();
    const int64_t size = std::ssize(out);
#pragma omp parallel for if (size > kWorthThreads)
    for (int64_t i = 0; i < size; i += 2) {
      const uint64_t bits = mix(key, static_cast<uint64_t>(i));
      const float above_zero = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
      const float turns = static_cast<float>(bits & 0xffffff) * 0x1p-24F;
      const float radius = deviation * std::sqrt(-2 * std::log(above_zero));
      const float angle = 2 * std::numbers::pi_v<float> * turns;
      const float first = radius * std::cos(angle);
      const float second = radius * std::sin(angle);
      out[i] = mean + first;
      if (i + 1 < size) out[i + 1] = mean + second;
    }
  };
}

Initializer uniform(float low, float high) {
  return [low, high](Random& random, std::span<float> out) {
    for (float& value : out) value = low + (high - low) * static_cast<float>(random.uniform());
  };
}

Initializer nn::identity_filters(Shape filter, int64_t groups, Initializer rest) {
  return [filter, groups, rest = std::move(rest)](Random& random, std::span<float> out) {
    rest(random, out);
    const int64_t filters = std::ssize(out) / filter.size();
    for (int64_t k = 0; k < filters; ++k) {
      const auto channel = static_cast<int>(k % std::max<int64_t>(1, filters / groups));
      if (channel >= filter.channels) continue;
      const std::span<float> taps = out.subspan(k * filter.size(), filter.size());
      std::ranges::fill(taps, 0.0F);
      taps[filter.index(channel, filter.height / 2, filter.width / 2)] = 1;
    }
  };
}

}  // namespace fastnet
