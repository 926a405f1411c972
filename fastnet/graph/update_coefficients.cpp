#include "fastnet/graph/update_coefficients.h"

#include "fastnet/graph/update.h"

namespace fastnet::op {

std::vector<Hyperparameters> hyperparameters_of(const Update& update) {
  std::vector<Hyperparameters> all = update.hyperparameters;
  if (!all.empty()) return all;
  const bool adam = update.mean_square != nullptr && update.seen == nullptr;
  for (const UpdateCoefficients& c : update.coefficients) {
    all.push_back(adam ? as_adamw(update, c) : as_nesterov(c));
    all.back().inv_bias_correction2 = update.mean_square_correction;
  }
  return all;
}

UpdateCoefficients coefficients_of(const Hyperparameters& h) {
  if (h.kind == Hyperparameters::Kind::sgd) {
    return {h.weight_decay, h.beta1, -h.lr, h.moves ? 1.0F : 0.0F};
  }
  if (h.kind == Hyperparameters::Kind::adamw) {
    return {
        .momentum = h.beta1, .gain = h.alpha, .velocity_step = -h.step_size, .shrink = h.lr_decay};
  }
  return {h.weight_decay, h.beta1, h.alpha, -h.lr_beta1, -h.lr, h.gap_lr};
}

}  // namespace fastnet::op
