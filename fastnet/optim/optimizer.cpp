#include "fastnet/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fastnet/optim/adamw.h"
#include "fastnet/optim/dana.h"
#include "fastnet/optim/muon.h"
#include "fastnet/optim/sgd.h"

namespace fastnet::optim {

using Kind = Method::Kind;

Optimizer::Optimizer(Backend& backend, ParamLayout params, Precision precision,
                     const Policy& policy, int workers, int64_t planned_steps,
                     const ParamLayout* whole)
    : params_(std::move(params)),
      compute_type_(storage_type(precision)),
      policy_(policy),
      planned_steps_(planned_steps),
      updater_(backend.make_updater(params_, precision)),
      buffers_(backend.device(), params_),
      weights_(buffers_.saved("", true)) {
  const ParamLayout& network = whole != nullptr ? *whole : params_;
  // DANA is a form of SGD. Under any other optimizer, all workers share the moments.
  if (policy_.is_dana() && !only_sgd(network)) policy_.rule = Rule::shared;
  if (policy_.is_dana()) {
    algorithms_[Kind::sgd] = std::make_shared<Dana>(
        buffers_, workers, policy_.rule == Rule::dana_gap, policy_.gap_unit, history_->gap_updates);
  } else {
    algorithms_[Kind::sgd] = std::make_shared<Sgd>(buffers_);
  }
  algorithms_[Kind::nesterov] = algorithms_[Kind::sgd];
  if (uses(network, Kind::adamw)) algorithms_[Kind::adamw] = std::make_shared<AdamW>(buffers_);
  if (uses(network, Kind::muon)) algorithms_[Kind::muon] = std::make_shared<Muon>(buffers_);

  if (!policy_.sums()) return;
  sum_ = buffers_.saved("gradient_sum.", true);
  mean_ = backend.device().allocate(params_.bytes(compute_type_));
  norm_ = backend.device().allocate(sizeof(float));
  if (policy_.forecast > 0) last_update_ = buffers_.saved("last_update.");
}

std::optional<double> Optimizer::learning_rate(const ParamInfo& param) const {
  if (!latest_) return std::nullopt;
  return schedules(policy_, param.learning, *latest_).lr;
}

Update Optimizer::begin_update(int worker, int64_t step, int64_t batches) {
  latest_ = {step, batches, planned_steps_, step - history_->merged_steps + 1};
  history_->merged_steps += batches - 1;
  Update update{.clip_norm = static_cast<float>(clip_norm()),
                .weights = weights_,
                .batches = static_cast<int>(batches)};
  for (const auto& [kind, algorithm] : algorithms_) {
    if (kind != Kind::nesterov) algorithm->bind(update, worker);  // which is SGD's once more
  }
  coefficients_.clear();
  for (const ParamInfo& param : params_.params()) {
    const Learning& learning = param.learning;
    op::Hyperparameters& h = update.hyperparameters.emplace_back();
    if (!param.frozen && !param.is_state) {
      h = algorithms_.at(learning.method.kind)
              ->hyperparameters(learning, schedules(policy_, learning, *latest_));
    }
    coefficients_.push_back(op::coefficients_of(h));
    if (h.beta2 == 0 && h.eps == 0) continue;
    update.mean_square_correction = h.inv_bias_correction2;
    update.square_decay = h.beta2;
    update.epsilon = h.eps;
  }
  update.coefficients = coefficients_;
  return update;
}

void Optimizer::apply(const Update& update, Bucket bucket, Queue& queue) {
  updater_->apply(update, bucket, queue);
}

void Optimizer::observe(float squared_norm) {
  constexpr double kWeight = 0.01;
  // A run of rounds has few updates, so its average must follow sooner.
  constexpr double kLargestWeight = 0.1;
  if (!std::isfinite(squared_norm)) return;
  // Counting the clipped norm keeps a burst of long gradients from raising its own limit.
  const double norm = std::sqrt(squared_norm);
  const double limit = clip_norm();
  const double clipped = limit > 0 ? std::min(norm, limit) : norm;
  const double batches = latest_ ? static_cast<double>(latest_->batches) : 1;
  double& average = history_->average_norm;
  average = average == 0
                ? clipped
                : average + std::min(kWeight * batches, kLargestWeight) * (clipped - average);
}

void Optimizer::accumulate(const void* gradient, float scale, Tally tally, Queue& queue) {
  history_->round.steps += tally.steps;
  history_->round.samples += tally.samples;
  if (tally.samples == 0) return;
  updater_->combine(sum_, DType::f32, {sum_}, {gradient, compute_type_, scale}, queue);
}

float Optimizer::round_squared_norm(Queue& queue) {
  float squares = 0;
  updater_->squared_norm(sum_, norm_.as<float>(), queue);
  queue.copy(&squares, norm_.data(), sizeof(squares));
  queue.synchronize();
  const auto samples = static_cast<float>(std::max<int64_t>(1, history_->round.samples));
  return squares / samples / samples;
}

void Optimizer::end_round(int worker, int64_t step, float squared_norm, Queue& queue) {
  const Tally round = std::exchange(history_->round, {});
  Update update = begin_update(worker, step - round.steps, round.steps);
  if (round.samples == 0) return;
  const size_t bytes = params_.bytes(DType::f32);
  updater_->combine(mean_.data(), compute_type_,
                    {sum_, DType::f32, 1 / static_cast<float>(round.samples)}, {}, queue);
  queue.zero(sum_, bytes);
  update.gradient = mean_.data();
  update.known_squared_norm = squared_norm;
  if (last_update_ != nullptr) queue.copy(last_update_, weights_, bytes);
  apply(update, params_.whole(), queue);
  observe(squared_norm);
  if (last_update_ == nullptr) return;
  updater_->combine(last_update_, DType::f32, {weights_}, {last_update_, DType::f32, -1}, queue);
  // Running statistics are not forecast: a variance could come out below 0.
  const int64_t trained = params_.trained_size();
  if (trained < params_.size()) queue.zero(last_update_ + trained, bytes - trained * sizeof(float));
}

void Optimizer::publish(void* working, Queue& queue) {
  if (working != weights_) updater_->publish(weights_, working, queue);
}

void Optimizer::publish_forecast(void* working, Queue& queue) {
  if (last_update_ == nullptr) return publish(working, queue);
  updater_->combine(working, compute_type_, {weights_},
                    {last_update_, DType::f32, static_cast<float>(policy_.forecast)}, queue);
}

void Optimizer::mark_seen(int worker, Queue& queue) {
  float* seen = algorithms_.at(Kind::sgd)->seen(worker);
  if (seen != nullptr) queue.copy(seen, weights_, params_.bytes(DType::f32));
}

double Optimizer::clip_norm() const {
  const double relative = policy_.clip_ratio * history_->average_norm;
  if (relative == 0 || policy_.clip_norm == 0) return std::max(relative, policy_.clip_norm);
  return std::min(relative, policy_.clip_norm);
}

}  // namespace fastnet::optim
