#include "fastnet/optim/optimizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fastnet::optim {

Optimizer::Optimizer(Backend& backend, ParamLayout params, Precision precision,
                     const Policy& policy, int workers, int64_t planned_steps)
    : params_(std::move(params)),
      adamw_(adamw_of(params_)),
      policy_(policy),
      planned_steps_(planned_steps),
      updater_(backend.make_updater(params_, precision)) {
  const auto allocate = [&] { return backend.device().allocate(params_.bytes(DType::f32)); };
  weights_ = allocate();
  if (adamw_) {
    policy_.rule = Rule::shared;
    mean_square_ = allocate();
  }
  velocities_.resize(policy_.rule == Rule::shared ? 1 : workers);
  std::ranges::generate(velocities_, allocate);
  if (policy_.rule != Rule::dana_gap) return;
  seen_.resize(workers);
  std::ranges::generate(seen_, allocate);
  mean_square_ = allocate();
}

std::vector<Optimizer::Part> Optimizer::parts() const {
  std::vector<Part> parts = {{"", weights(), params_.size()}};
  for (size_t i = 0; i < velocities_.size(); ++i) {
    // The rules keep velocities in different units, so one must never load the other's.
    const bool shared = policy_.rule == Rule::shared;
    parts.push_back({shared ? "velocity." : fmt::format("momentum.{}.", i),
                     velocities_[i].as<float>(), params_.trained_size()});
  }
  if (mean_square_.data() != nullptr) {
    parts.push_back({"mean_square.", mean_square_.as<float>(), params_.trained_size()});
  }
  return parts;
}

Update Optimizer::begin_update(int worker, int64_t step) {
  coefficients_.clear();
  for (const ParamInfo& param : params_.params()) {
    coefficients_.push_back(coefficients(policy_, param, step, planned_steps_));
  }
  Update update{.coefficients = coefficients_,
                .clip_norm = static_cast<float>(clip_norm()),
                .weights = weights(),
                .velocity = velocities_[policy_.rule == Rule::shared ? 0 : worker].as<float>()};
  if (policy_.rule == Rule::dana_gap) {
    const double remembered = std::pow(double{kMeanSquareDecay}, ++history_.gap_updates);
    update.seen = seen_[worker].as<float>();
    update.mean_square = mean_square_.as<float>();
    update.mean_square_correction = static_cast<float>(1 / (1 - remembered));
  }
  if (adamw_) {
    const double remembered = std::pow(double{adamw_->square_decay}, static_cast<double>(step + 1));
    update.mean_square = mean_square_.as<float>();
    update.mean_square_correction = static_cast<float>(1 / (1 - remembered));
    update.square_decay = adamw_->square_decay;
    update.epsilon = adamw_->epsilon;
  }
  return update;
}

void Optimizer::apply(const Update& update, Bucket bucket, Queue& queue) {
  updater_->apply(update, bucket, queue);
}

void Optimizer::observe(float squared_norm) {
  constexpr double kWeight = 0.01;
  if (!std::isfinite(squared_norm)) return;
  // Counting the clipped norm keeps a burst of long gradients from raising its own limit.
  const double norm = std::sqrt(squared_norm);
  const double limit = clip_norm();
  const double clipped = limit > 0 ? std::min(norm, limit) : norm;
  double& usual = history_.usual_norm;
  usual = usual == 0 ? clipped : usual + kWeight * (clipped - usual);
}

void Optimizer::publish(void* working, Queue& queue) {
  if (working != weights()) updater_->publish(weights(), working, queue);
}

void Optimizer::mark_seen(int worker, Queue& queue) {
  if (!seen_.empty()) queue.copy(seen_[worker].data(), weights(), weights_.bytes());
}

double Optimizer::clip_norm() const {
  const double relative = policy_.clip_ratio * history_.usual_norm;
  if (relative == 0 || policy_.clip_norm == 0) return std::max(relative, policy_.clip_norm);
  return std::min(relative, policy_.clip_norm);
}

}  // namespace fastnet::optim
