#pragma once

// DANA: Hakimi, Barkai, Gabel and Schuster, "Taming momentum in a distributed asynchronous
// environment" (2019). Each worker has a Nesterov momentum of its own, which sends it to where the
// weights will be when its gradient arrives.
//
// The gap-aware form is from Barkai, Hakimi and Schuster, "Gap-aware mitigation of gradient
// staleness" (2020): a gradient counts for less where the weight has since moved far.

#include "fastnet/optim/algorithm.h"

namespace fastnet::optim {

// `gap_unit` is how many average steps of movement halve a gradient.
op::Hyperparameters dana(const Learning& learning, const Schedules& now, double gap_unit);

class Dana final : public Algorithm {
 public:
  // `gap_updates` counts those that have gone into v, and must outlive this.
  Dana(Buffers& buffers, int workers, bool gap_aware, double gap_unit, int64_t& gap_updates);

  void bind(Update& update, int worker) override;
  op::Hyperparameters hyperparameters(const Learning& learning,
                                      const Schedules& now) const override;
  float* seen(int worker) const override { return seen_.empty() ? nullptr : seen_[worker]; }

 private:
  double gap_unit_;
  int64_t& gap_updates_;
  std::vector<float*> m_;     // by worker
  std::vector<float*> seen_;  // gap-aware, by worker: the weights that it was given
  float* v_ = nullptr;        // gap-aware: a moving average of m^2
};

}  // namespace fastnet::optim
