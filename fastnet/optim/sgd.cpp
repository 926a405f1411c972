#include "fastnet/optim/sgd.h"

namespace fastnet::optim {

// With an update period, m gathers the period's gradients, and only the last one moves the weights.
op::Hyperparameters sgd(const Learning& learning, const Schedules& now) {
  const int64_t phase = (now.t - 1) % learning.period;
  return {.kind = op::Hyperparameters::Kind::sgd,
          .lr = static_cast<float>(now.lr),
          .beta1 = phase == 0 ? learning.momentum : 1,
          .weight_decay = learning.decay,
          .moves = phase == learning.period - 1};
}

op::Hyperparameters nesterov(const Learning& learning, const Schedules& now) {
  return {.kind = op::Hyperparameters::Kind::nesterov,
          .lr = static_cast<float>(now.lr),
          .beta1 = learning.momentum,
          .weight_decay = learning.decay,
          .lr_beta1 = static_cast<float>(now.lr * learning.momentum)};
}

}  // namespace fastnet::optim
