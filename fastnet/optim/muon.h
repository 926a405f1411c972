#pragma once

// Muon: Jordan and others, "Muon: an optimizer for hidden layers in neural networks" (2024).
//
//   m = beta1 m + g
//   w -= lr (orthogonalize(beta1 m + g) + weight_decay w)
//
// A matrix has a row for each output. It is orthogonalized in blocks of ParamInfo::block_rows(),
// so that the result does not depend on how shard servers divide it.

#include "fastnet/optim/algorithm.h"

namespace fastnet::optim {

class Muon final : public Algorithm {
 public:
  explicit Muon(Buffers& buffers) : m_(buffers.saved("velocity.")) {}

  void bind(Update& update, int /*worker*/) override { update.velocity = m_; }
  op::Hyperparameters hyperparameters(const Learning& learning,
                                      const Schedules& now) const override {
    return {.kind = op::Hyperparameters::Kind::muon,
            .lr = static_cast<float>(now.lr),
            .beta1 = learning.momentum,
            .lr_decay = static_cast<float>(now.lr * now.decay_scale * learning.decay)};
  }

 private:
  float* m_;
};

}  // namespace fastnet::optim
