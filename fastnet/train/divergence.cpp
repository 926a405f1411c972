#include "fastnet/train/divergence.h"

#include <algorithm>
#include <cmath>

namespace fastnet::training {

DivergenceWatch::DivergenceWatch(const checkpoint::Record& record, int64_t step)
    : sound_step_(record.has("sound_step") ? record.integer("sound_step") : step) {
  if (record.has("first_loss")) first_loss_ = record.real("first_loss");
}

void DivergenceWatch::write_to(checkpoint::Record& record) const {
  record.set("sound_step", sound_step_);
  if (first_loss_) record.set("first_loss", *first_loss_);
}

void DivergenceWatch::add(const StepResult& result) {
  // The first loss gives the scale, unless the run began from weights that were already good.
  constexpr double kSaneRatio = 4;
  constexpr double kLeastScale = 1;
  if (result.stats.samples == 0) return;
  double loss = 0;
  for (const Score& score : result.stats.report.scores) loss += std::abs(score.loss);
  loss /= static_cast<double>(result.stats.samples);
  if (!first_loss_ && std::isfinite(loss)) first_loss_ = loss;
  const double limit = kSaneRatio * std::max(first_loss_.value_or(0), kLeastScale);
  diverging_ = !result.applied() || !std::isfinite(loss) || loss > limit;
  if (!diverging_) sound_step_ = std::max(sound_step_, result.step - 1 - result.staleness);
}

}  // namespace fastnet::training
