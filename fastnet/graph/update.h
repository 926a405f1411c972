#pragma once

// The one update op. Every rule is a choice of its coefficients:
//
//   d = clip * g + decay * w
//   v = momentum * v + gain * d
//   w = w + velocity_step * v + direct_step * d
//
// AdamW also keeps a running mean of d^2, and replaces the last line:
//
//   w = w + velocity_step * v / (sqrt(mean_square * correction) + epsilon) - shrink * w

#include <cmath>
#include <span>

#include "fastnet/core/portable.h"

namespace fastnet {

struct UpdateCoefficients {
  float decay = 0;
  float momentum = 0;
  float gain = 0;
  float velocity_step = 0;
  float direct_step = 0;
  float gap_unit = 0;  // gap-aware rules: a weight's average step, over the velocity's usual size
  float shrink = 0;    // AdamW: the learning rate times its decoupled decay
};

// All pointers but `coefficients` are to device memory, and to the start of a flat buffer.
struct Update {
  std::span<const UpdateCoefficients> coefficients;  // one per parameter; copied by the call
  const void* gradient = nullptr;                    // in the compute type
  // The gradient's squared norm. If it is not finite, the update only writes `working`.
  const float* squared_norm = nullptr;  // null means: use known_squared_norm
  float known_squared_norm = 0;
  float clip_norm = 0;  // longer gradients are shortened to this; 0 turns clipping off

  float* weights = nullptr;
  float* velocity = nullptr;
  void* working = nullptr;  // receives the new working copy; null if `weights` serves as one

  // Gap-aware rules give both of these, AdamW only the second, and other rules neither.
  float* seen = nullptr;         // the weights that the gradient was computed at; gets the new ones
  float* mean_square = nullptr;  // a running mean of the squared velocity; for AdamW, of d^2
  float mean_square_correction = 1;  // 1 / (1 - its decay^updates), this update included
  float square_decay = 0;  // this and the next are AdamW's; gap-aware rules use kMeanSquareDecay
  float epsilon = 0;
};

inline constexpr float kMeanSquareDecay = 0.999F;

FASTNET_HOST_DEVICE inline float clip_factor(float squared_norm, float clip_norm) {
  const float norm = std::sqrt(squared_norm);
  return clip_norm > 0 && norm > clip_norm ? clip_norm / norm : 1.0F;
}

// Shrinks d by how far the weight has moved since the worker saw it, counted in average steps.
FASTNET_HOST_DEVICE inline float penalise_gap(const UpdateCoefficients& c, float correction,
                                              float d, float gap, float velocity,
                                              float& mean_square) {
  const float next = c.momentum * velocity + c.gain * d;
  mean_square = kMeanSquareDecay * mean_square + (1 - kMeanSquareDecay) * next * next;
  const float usual_step = c.gap_unit * std::sqrt(mean_square * correction) + 1e-12F;
  return d / (1 + std::abs(gap) / usual_step);
}

FASTNET_HOST_DEVICE inline void descend(const UpdateCoefficients& c, float d, float& weight,
                                        float& velocity) {
  velocity = c.momentum * velocity + c.gain * d;
  weight += c.velocity_step * velocity + c.direct_step * d;
}

FASTNET_HOST_DEVICE inline void descend_adam(const Update& update, const UpdateCoefficients& c,
                                             float d, float& weight, float& velocity,
                                             float& mean_square) {
  velocity = c.momentum * velocity + c.gain * d;
  mean_square = update.square_decay * mean_square + (1 - update.square_decay) * d * d;
  const float usual_size = std::sqrt(mean_square * update.mean_square_correction) + update.epsilon;
  weight += c.velocity_step * velocity / usual_size - c.shrink * weight;
}

}  // namespace fastnet
