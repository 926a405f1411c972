#pragma once

// AdamW: Loshchilov and Hutter, "Decoupled weight decay regularization" (2019).
//
//   m = beta1 m + (1 - beta1) g
//   v = beta2 v + (1 - beta2) g^2
//   w -= lr (m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps) + weight_decay w)

#include "fastnet/optim/algorithm.h"

namespace fastnet::optim {

op::Hyperparameters adamw(const Learning& learning, const Schedules& now);

class AdamW final : public Algorithm {
 public:
  explicit AdamW(Buffers& buffers)
      : m_(buffers.saved("velocity.")), v_(buffers.saved("mean_square.")) {}

  void bind(Update& update, int /*worker*/) override {
    update.velocity = m_;
    update.mean_square = v_;
  }
  op::Hyperparameters hyperparameters(const Learning& learning,
                                      const Schedules& now) const override {
    return adamw(learning, now);
  }

 private:
  float* m_;
  float* v_;
};

}  // namespace fastnet::optim
