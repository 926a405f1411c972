#include "fastnet/train/plan_advice.h"

#include <fmt/core.h>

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

}  // namespace fastnet::training
