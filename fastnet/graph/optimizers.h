#pragma once

// What each optimizer does to one weight, on any device. optim/ has a file for each, which cites
// its paper, owns its state and works out its hyperparameters.
//
// w is the weight, g its clipped gradient plus weight_decay * w, and m and v are its moments.

#include <cmath>

#include "fastnet/core/portable.h"

namespace fastnet::op {

// Of one tensor, in one update. Products are rounded once, on the host.
struct Hyperparameters {
  enum class Kind { sgd, nesterov, adamw, muon };

  Kind kind = Kind::sgd;
  float lr = 0;
  float beta1 = 0;         // the momentum
  float alpha = 1;         // how much of g goes into m; AdamW's is 1 - beta1
  float weight_decay = 0;  // L2: it joins the gradient
  float lr_decay = 0;      // lr * decoupled weight decay
  float lr_beta1 = 0;      // lr * beta1
  float beta2 = 0;
  float eps = 0;
  float step_size = 0;             // lr / (1 - beta1^t)
  float inv_bias_correction2 = 1;  // 1 / (1 - beta2^t)
  float gap_lr = 0;                // gap-aware DANA: the learning rate that the gap is measured in
  bool moves = true;               // false within an updatePeriod, while m gathers gradients
};

FASTNET_HOST_DEVICE inline void sgd(const Hyperparameters& h, float g, float& w, float& m) {
  m = h.beta1 * m - h.lr * g;
  w += h.moves ? m : 0;
}

FASTNET_HOST_DEVICE inline void nesterov(const Hyperparameters& h, float g, float& w, float& m) {
  m = h.beta1 * m + h.alpha * g;
  w -= h.lr_beta1 * m + h.lr * g;
}

FASTNET_HOST_DEVICE inline void adamw(const Hyperparameters& h, float g, float& w, float& m,
                                      float& v) {
  m = h.beta1 * m + h.alpha * g;
  v = h.beta2 * v + (1 - h.beta2) * g * g;
  const float denominator = std::sqrt(v * h.inv_bias_correction2) + h.eps;
  w -= h.step_size * m / denominator + h.lr_decay * w;
}

// Divides g by 1 + the gap, which is how far w has moved since the worker saw it, in average steps.
// v is a moving average of m^2.
FASTNET_HOST_DEVICE inline float gap_aware(const Hyperparameters& h, float g, float moved, float m,
                                           float& v) {
  const float next_m = h.beta1 * m + h.alpha * g;
  v = h.beta2 * v + (1 - h.beta2) * next_m * next_m;
  const float average_step = h.gap_lr * std::sqrt(v * h.inv_bias_correction2) + h.eps;
  return g / (1 + std::abs(moved) / average_step);
}

// Muon works on a block of rows at a time:
//
//   X = muon_direction(), divided by its Frobenius norm
//   X = a X + (b A + c A A) X, where A = X X^T       once for each Newton-Schulz step
//   w = muon(w, X)
struct NewtonSchulz {
  static constexpr float a = 3.4445F;
  static constexpr float b = -4.7750F;
  static constexpr float c = 2.0315F;
  static constexpr float eps = 1e-7F;  // added to the norm
};

FASTNET_HOST_DEVICE inline float muon_direction(const Hyperparameters& h, float g, float& m) {
  m = h.beta1 * m + g;
  return h.beta1 * m + g;
}

// A tall block's orthogonal rows are short, and this brings their norm back to 1.
FASTNET_HOST_DEVICE inline float muon_scale(float rows, float columns) {
  return rows > columns ? std::sqrt(rows / columns) : 1.0F;
}

// What brings a block of weights to the norm sqrt(rows).
FASTNET_HOST_DEVICE inline float muon_renormalization(float rows, float squared_norm) {
  return squared_norm > 0 ? std::sqrt(rows / squared_norm) : 1.0F;
}

FASTNET_HOST_DEVICE inline float muon(const Hyperparameters& h, float w, float x) {
  return w - (h.lr * x + h.lr_decay * w);
}

}  // namespace fastnet::op
