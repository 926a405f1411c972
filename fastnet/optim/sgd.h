#pragma once

// SGD with momentum, as in Sutskever, Martens, Dahl and Hinton, "On the importance of
// initialization and momentum in deep learning" (2013):
//
//   sgd        m = beta1 m - lr g;   w += m                  what .cfg files are tuned for
//   nesterov   m = beta1 m + g;      w -= lr (beta1 m + g)   as PyTorch has it

#include "fastnet/optim/algorithm.h"

namespace fastnet::optim {

op::Hyperparameters sgd(const Learning& learning, const Schedules& now);
op::Hyperparameters nesterov(const Learning& learning, const Schedules& now);

class Sgd final : public Algorithm {
 public:
  explicit Sgd(Buffers& buffers) : m_(buffers.saved("velocity.")) {}

  void bind(Update& update, int /*worker*/) override { update.velocity = m_; }
  op::Hyperparameters hyperparameters(const Learning& learning,
                                      const Schedules& now) const override {
    return learning.method.kind == Method::Kind::sgd ? sgd(learning, now) : nesterov(learning, now);
  }

 private:
  float* m_;
};

}  // namespace fastnet::optim
