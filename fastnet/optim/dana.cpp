#include "fastnet/optim/dana.h"

#include <fmt/core.h>

#include <cmath>

#include "fastnet/optim/sgd.h"

namespace fastnet::optim {

op::Hyperparameters dana(const Learning& learning, const Schedules& now, double gap_unit) {
  op::Hyperparameters h = nesterov(learning, now);
  h.beta2 = kMeanSquareDecay;
  h.eps = op::kGapEps;
  // The gap is measured at the peak rate, so the penalty fades as the rate falls.
  h.gap_lr = static_cast<float>(gap_unit * now.peak_lr);
  return h;
}

Dana::Dana(Buffers& buffers, int workers, bool gap_aware, double gap_unit, int64_t& gap_updates)
    : gap_unit_(gap_unit), gap_updates_(gap_updates) {
  // Not "velocity.": SGD's has the learning rate inside, so one must never load the other's.
  for (int i = 0; i < workers; ++i) m_.push_back(buffers.saved(fmt::format("momentum.{}.", i)));
  if (!gap_aware) return;
  for (int i = 0; i < workers; ++i) seen_.push_back(buffers.unsaved());
  v_ = buffers.saved("mean_square.");
}

void Dana::bind(Update& update, int worker) {
  update.velocity = m_[worker];
  update.seen = seen(worker);
  update.mean_square = v_;
  if (v_ != nullptr) ++gap_updates_;
}

op::Hyperparameters Dana::hyperparameters(const Learning& learning, const Schedules& now) const {
  op::Hyperparameters h = dana(learning, now, gap_unit_);
  if (v_ != nullptr) {
    h.inv_bias_correction2 = static_cast<float>(1 / (1 - std::pow(double{h.beta2}, gap_updates_)));
  }
  return h;
}

}  // namespace fastnet::optim
