#pragma once

// The update as version 0.1 described it, which programs written against it may still do:
//
//   v = momentum * v + gain * d
//   w = w + velocity_step * v + direct_step * d
//
// The kernels know only graph/optimizers.h, and this file translates between the two.

#include <vector>

#include "fastnet/graph/optimizers.h"

namespace fastnet {

struct Update;

struct UpdateCoefficients {
  float decay = 0;
  float momentum = 0;
  float gain = 0;
  float velocity_step = 0;
  float direct_step = 0;
  float gap_unit = 0;
  float shrink = 0;
};

inline constexpr float kMeanSquareDecay = 0.999F;  // gap-aware DANA's beta2

namespace op {

inline constexpr float kGapEps = 1e-12F;

// The update's own, or else what its coefficients come to.
std::vector<Hyperparameters> hyperparameters_of(const Update& update);
UpdateCoefficients coefficients_of(const Hyperparameters& h);

FASTNET_HOST_DEVICE inline Hyperparameters as_nesterov(const UpdateCoefficients& c) {
  return {.kind = Hyperparameters::Kind::nesterov,
          .lr = -c.direct_step,
          .beta1 = c.momentum,
          .alpha = c.gain,
          .weight_decay = c.decay,
          .lr_decay = c.shrink,
          .lr_beta1 = -c.velocity_step,
          .beta2 = kMeanSquareDecay,
          .eps = kGapEps,
          .step_size = -c.velocity_step,
          .gap_lr = c.gap_unit};
}

template <class AnyUpdate>
FASTNET_HOST_DEVICE Hyperparameters as_adamw(const AnyUpdate& update, const UpdateCoefficients& c) {
  Hyperparameters h = as_nesterov(c);
  h.kind = Hyperparameters::Kind::adamw;
  h.beta2 = update.square_decay;
  h.eps = update.epsilon;
  h.inv_bias_correction2 = update.mean_square_correction;
  return h;
}

}  // namespace op

FASTNET_HOST_DEVICE inline float penalise_gap(const UpdateCoefficients& c, float correction,
                                              float d, float gap, float velocity,
                                              float& mean_square) {
  op::Hyperparameters h = op::as_nesterov(c);
  h.inv_bias_correction2 = correction;
  return op::gap_aware(h, d, gap, velocity, mean_square);
}

FASTNET_HOST_DEVICE inline void descend(const UpdateCoefficients& c, float d, float& weight,
                                        float& velocity) {
  op::nesterov(op::as_nesterov(c), d, weight, velocity);
}

template <class AnyUpdate = Update>
FASTNET_HOST_DEVICE void descend_adam(const AnyUpdate& update, const UpdateCoefficients& c, float d,
                                      float& weight, float& velocity, float& mean_square) {
  op::adamw(op::as_adamw(update, c), d, weight, velocity, mean_square);
}

}  // namespace fastnet
