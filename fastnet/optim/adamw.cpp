#include "fastnet/optim/adamw.h"

#include <cmath>

namespace fastnet::optim {

op::Hyperparameters adamw(const Learning& learning, const Schedules& now) {
  const float beta1 = learning.momentum;
  const float beta2 = learning.method.square_decay;
  const double bias_correction1 = 1 - std::pow(double{beta1}, static_cast<double>(now.t));
  const double bias_correction2 = 1 - std::pow(double{beta2}, static_cast<double>(now.t));
  return {.kind = op::Hyperparameters::Kind::adamw,
          .lr = static_cast<float>(now.lr),
          .beta1 = beta1,
          .alpha = 1 - beta1,
          .lr_decay = static_cast<float>(now.lr * learning.decay),
          .beta2 = beta2,
          .eps = learning.method.epsilon,
          .step_size = static_cast<float>(now.lr / bias_correction1),
          .inv_bias_correction2 = static_cast<float>(1 / bias_correction2)};
}

}  // namespace fastnet::optim
