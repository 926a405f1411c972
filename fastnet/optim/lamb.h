#pragma once

// LAMB: You and others, "Large batch optimization for deep learning" (2020).
//
//   u = AdamW's step at a learning rate of 1, weight decay included
//   w -= lr |w| / |u| u
//
// The norms are of the whole tensor. As in timm, a tensor without weight decay takes AdamW's step.

#include "fastnet/optim/adamw.h"

namespace fastnet::optim {

class Lamb final : public Algorithm {
 public:
  explicit Lamb(Buffers& buffers) : adamw_(buffers) {}

  void bind(Update& update, int worker) override { adamw_.bind(update, worker); }
  op::Hyperparameters hyperparameters(const Learning& learning,
                                      const Schedules& now) const override {
    op::Hyperparameters h = adamw(learning, now);
    if (learning.decay > 0) h.kind = op::Hyperparameters::Kind::lamb;
    return h;
  }

 private:
  AdamW adamw_;
};

}  // namespace fastnet::optim
