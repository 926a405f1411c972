#pragma once

// What each augmentation makes of one pixel, on the CPU and the GPU alike. They round as
// torchvision does on uint8 tensors.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "fastnet/core/image_kernels.h"

namespace fastnet::augment {

inline constexpr int kLevels = 256;

FASTNET_HOST_DEVICE inline uint8_t to_level(float value) {
  return static_cast<uint8_t>(value < 0 ? 0 : (value > 255 ? 255 : value));
}

// From `base` at a factor of 0, through `level` at 1, and on beyond it.
FASTNET_HOST_DEVICE inline uint8_t blend(float level, float base, float factor) {
  return to_level(level * factor + base * (1 - factor));
}

// The luma of ITU-R 601. Channels that are not RGB count alike.
FASTNET_HOST_DEVICE inline uint8_t grey(const uint8_t* pixel, int channels) {
  if (channels == 3) return to_level(0.2989F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]);
  int sum = 0;
  for (int c = 0; c < channels; ++c) sum += pixel[c];
  return static_cast<uint8_t>(sum / channels);
}

// Turns an RGB pixel around the hexagon of hues, which keeps its largest and smallest level.
FASTNET_HOST_DEVICE inline void shift_hue(uint8_t* pixel, float turns) {
  const float r = pixel[0];
  const float g = pixel[1];
  const float b = pixel[2];
  const float high = std::fmax(r, std::fmax(g, b));
  const float chroma = high - std::fmin(r, std::fmin(g, b));
  if (chroma == 0) return;
  const float sixths =
      high == r ? (g - b) / chroma : (high == g ? 2 + (b - r) / chroma : 4 + (r - g) / chroma);
  for (int c = 0; c < 3; ++c) {
    const float k = std::fmod(sixths + 6 * turns + static_cast<float>(17 - 2 * c), 6.0F);
    const float drop = std::fmax(0.0F, std::fmin(1.0F, std::fmin(k, 4 - k)));
    pixel[c] = to_level((high - chroma * drop) * (255.999F / 255));
  }
}

// Where a pixel of a warped image lies in the original: (xx x + xy y + x0, yx x + yy y + y0).
struct Affine {
  float xx = 1, xy = 0, x0 = 0;
  float yx = 0, yy = 1, y0 = 0;
};

FASTNET_HOST_DEVICE inline Affine inverse_map(ImageOp op, Shape shape) {
  const float a = op.amount;
  switch (op.kind) {
    case ImageOp::Kind::shear_x: return {1, a, a / 2, 0, 1, 0};
    case ImageOp::Kind::shear_y: return {1, 0, 0, a, 1, a / 2};
    case ImageOp::Kind::translate_x: return {1, 0, -a, 0, 1, 0};
    case ImageOp::Kind::translate_y: return {1, 0, 0, 0, 1, -a};
    default: break;
  }
  const float cos = std::cos(a * (std::numbers::pi_v<float> / 180));
  const float sin = std::sin(a * (std::numbers::pi_v<float> / 180));
  const float x = static_cast<float>(shape.width - 1) / 2;
  const float y = static_cast<float>(shape.height - 1) / 2;
  return {cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y};
}

// Bilinear, and black outside the image.
FASTNET_HOST_DEVICE inline void warp(const uint8_t* image, Shape shape, const Affine& map, int row,
                                     int column, uint8_t* pixel) {
  const float x = map.xx * static_cast<float>(column) + map.xy * static_cast<float>(row) + map.x0;
  const float y = map.yx * static_cast<float>(column) + map.yy * static_cast<float>(row) + map.y0;
  const auto left = static_cast<int>(std::floor(x));
  const auto top = static_cast<int>(std::floor(y));
  const float across = x - static_cast<float>(left);
  const float down = y - static_cast<float>(top);
  for (int c = 0; c < shape.channels; ++c) {
    const auto at = [&](int i, int j) -> float {
      const bool inside = i >= 0 && i < shape.height && j >= 0 && j < shape.width;
      return inside ? image[shape.index(c, i, j)] : 0;
    };
    const auto along = [&](int i) { return (1 - across) * at(i, left) + across * at(i, left + 1); };
    pixel[c] = to_level(std::rint((1 - down) * along(top) + down * along(top + 1)));
  }
}

// Blends with a blur in which the pixel counts five times and each neighbour once. The rim stays.
FASTNET_HOST_DEVICE inline void sharpen(const uint8_t* image, Shape shape, float factor, int row,
                                        int column, uint8_t* pixel) {
  const bool rim = row == 0 || column == 0 || row == shape.height - 1 || column == shape.width - 1;
  for (int c = 0; c < shape.channels; ++c) {
    const uint8_t level = pixel[c] = image[shape.index(c, row, column)];
    if (rim) continue;
    int sum = 4 * level;
    for (int i = row - 1; i <= row + 1; ++i) {
      for (int j = column - 1; j <= column + 1; ++j) sum += image[shape.index(c, i, j)];
    }
    const int blurred = (sum + 6) / 13;
    pixel[c] = to_level(level + (1 - factor) * static_cast<float>(blurred - level));
  }
}

// These three overwrite a histogram of `total` pixels with what each level becomes.

FASTNET_HOST_DEVICE inline void contrast_table(uint32_t* bins, int total, float factor) {
  uint64_t sum = 0;
  for (int level = 0; level < kLevels; ++level) sum += uint64_t{bins[level]} * level;
  const float mean = static_cast<float>(sum) / static_cast<float>(total);
  for (int level = 0; level < kLevels; ++level) {
    bins[level] = blend(static_cast<float>(level), mean, factor);
  }
}

FASTNET_HOST_DEVICE inline void autocontrast_table(uint32_t* bins) {
  int low = 0;
  int high = kLevels - 1;
  while (bins[low] == 0) ++low;
  while (bins[high] == 0) --high;
  for (int level = low; level <= high; ++level) {
    bins[level] = low == high ? level : (level - low) * 255 / (high - low);
  }
}

FASTNET_HOST_DEVICE inline void equalize_table(uint32_t* bins, int total) {
  int high = kLevels - 1;
  while (bins[high] == 0) --high;
  const uint32_t step = (total - bins[high]) / 255;
  uint32_t darker = step / 2;
  for (int level = 0; level <= high; ++level) {
    const uint32_t count = bins[level];
    bins[level] = step == 0 ? level : (darker < 255 * step ? darker / step : 255);
    darker += count;
  }
}

// One channel of one pixel under MixUp or CutMix.
FASTNET_HOST_DEVICE inline uint8_t mixed(const Mix& mix, int row, int column, uint8_t own,
                                         uint8_t other) {
  if (mix.pasted.holds(row, column)) return other;
  return to_level(std::rint(own + mix.blend * static_cast<float>(other - own)));
}

}  // namespace fastnet::augment
