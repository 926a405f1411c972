#pragma once

// The update op: one pass over the flat buffers, in which each tensor follows its own optimizer.

#include <cmath>
#include <span>
#include <vector>

#include "fastnet/core/dtype.h"
#include "fastnet/core/portable.h"
#include "fastnet/graph/optimizers.h"
#include "fastnet/graph/update_coefficients.h"

namespace fastnet {

// All pointers are to device memory, and to the start of a flat buffer.
struct Update {
  std::span<const UpdateCoefficients> coefficients;  // see update_coefficients.h
  const void* gradient = nullptr;                    // in the compute type
  // The gradient's squared norm. If it is not finite, the update only writes `working`.
  const float* squared_norm = nullptr;  // null means: use known_squared_norm
  float known_squared_norm = 0;
  float clip_norm = 0;  // longer gradients are shortened to this; 0 turns clipping off

  float* weights = nullptr;
  float* velocity = nullptr;  // m
  void* working = nullptr;    // receives the new working copy; null if `weights` serves as one
  float* seen = nullptr;  // gap-aware: the weights that the gradient was computed at; gets the new
  float* mean_square = nullptr;  // v, if the update is gap-aware or some tensor uses AdamW

  float mean_square_correction = 1;  // these three go with `coefficients`
  float square_decay = 0;
  float epsilon = 0;

  std::vector<op::Hyperparameters> hyperparameters;  // one for each parameter
  int batches = 1;                                   // that the gradient is the mean of
};

FASTNET_HOST_DEVICE inline float clip_factor(float squared_norm, float clip_norm) {
  const float norm = std::sqrt(squared_norm);
  return clip_norm > 0 && norm > clip_norm ? clip_norm / norm : 1.0F;
}

namespace op {

// Running statistics move as far as they would have in one update for each batch.
inline float merge_rate(float rate, int batches) {
  return batches == 1 ? rate : 1 - std::pow(1 - rate, static_cast<float>(batches));
}

// A flat buffer in a linear combination. With no data, it counts as zeros.
struct Term {
  const void* data = nullptr;
  DType type = DType::f32;
  float scale = 1;
};

}  // namespace op
}  // namespace fastnet
