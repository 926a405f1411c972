#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "fastnet/core/shape.h"
#include "fastnet/core/targets.h"

namespace fastnet {

// One example of a batch, and the view of its image that the network gets.
struct Sample {
  uint32_t id = 0;     // its place in the data set, which keys dropout
  uint32_t image = 0;  // which image of Batch::pixels
  int32_t label = 0;
  uint16_t top = 0;  // the crop's corner
  uint16_t left = 0;
  uint32_t mirror = 0;  // 1 flips the crop left to right
};

// What kernels know of the batch. It lives in device memory, so one captured step serves a run.
struct BatchInfo {
  uint64_t key = 0;   // mix(seed, epoch)
  int32_t count = 0;  // rows from here on are padding: zero images that pass no gradient
};

struct Batch {
  const uint8_t* pixels = nullptr;  // in device memory: images of shape `stored`, end to end
  Shape stored;                     // the network's channels; at least its height and width
  std::span<const Sample> samples;  // in host memory; at most the program's batch size
  uint64_t key = 0;                 // mix(seed, epoch)
  std::span<const nn::TargetRows> targets{};
};

// The network sees (pixel - mean) * scale, taken after the crop and the mirror.
struct Normalization {
  std::vector<float> mean;   // one per element of the input, channel last; empty means 0
  std::vector<float> scale;  // one per channel; empty means 1
};

// One cost's results, summed over the samples of a batch.
struct Score {
  float loss = 0;  // without the cost's coefficient
  float errors = 0;
  float top5_errors = 0;
  float topk_errors = 0;
};

inline constexpr int kMaxCosts = 16;

struct StepReport {
  float squared_norm = 0;  // of the whole gradient; finite only if every element is
  std::array<Score, kMaxCosts> scores{};
};

}  // namespace fastnet
