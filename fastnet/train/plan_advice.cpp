#include "fastnet/train/plan_advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fastnet::training {

std::optional<std::string> too_few_updates(const JobSpec& spec) {
  // Below these, small image classifiers end more than a point under a single worker.
  constexpr int64_t kEnoughForMuon = 150;
  constexpr int64_t kEnough = 500;
  const optim::Policy policy = spec.policy();
  const int64_t steps = policy.steps_per_update(spec.gradient_streams());
  const int64_t samples = steps * spec.samples_per_step();
  const int64_t updates = ceil_div(spec.planned_steps(), steps);
  const bool muon = optim::uses(spec.network.params(), Method::Kind::muon);
  const int64_t enough = muon ? kEnoughForMuon : kEnough;
  if (samples == spec.batch_size() || updates >= enough) return std::nullopt;
  return fmt::format(
      "this plan has only {} updates, of {} samples each, and about {} are needed to learn well; "
      "raise --epochs to {}, or lower --batch-size, {}{}",
      updates, samples, enough, ceil_div(enough * steps, spec.steps_per_epoch()),
      policy.accumulate > 1 ? "--accumulate or the worker count" : "or use fewer workers",
      muon ? "" : "; --optimizer muon needs fewer updates");
}

std::optional<std::string> lagging_average(const JobSpec& spec) {
  constexpr double kHarmlessShare = 0.05;
  const optim::Policy policy = spec.policy();
  const auto updates = static_cast<double>(
      ceil_div(spec.planned_steps(), policy.steps_per_update(spec.gradient_streams())));
  const double first_share = std::pow(policy.ema, updates);
  if (first_share < kHarmlessShare) return std::nullopt;
  return fmt::format(
      "--ema {}: after this plan's {} updates, the first weights will still be {:.0f}% of the "
      "average that is tested and saved; --ema {:.6g} averages over about a tenth of the run",
      policy.ema, updates, 100 * first_share, std::max(0.0, 1 - 10 / updates));
}

}  // namespace fastnet::training
