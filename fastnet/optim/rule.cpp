#include "fastnet/optim/rule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "fastnet/core/error.h"
#include "fastnet/optim/adamw.h"
#include "fastnet/optim/dana.h"
#include "fastnet/optim/lr_schedule.h"
#include "fastnet/optim/sgd.h"

namespace fastnet::optim {
namespace {

constexpr double kWarmup = 0.15;
constexpr double kClipRatio = 1.5;
constexpr double kGrace = 0.5;
constexpr int kMostForDana = 4;
constexpr int kMostForDanaGap = 16;  // up to here, it beats rounds in a network without norms

Policy automatic_dana(int workers) {
  if (workers == 1) return {.rule = Rule::shared};
  if (workers <= kMostForDana) {
    return {.rule = Rule::dana, .warmup = kWarmup, .clip_ratio = kClipRatio};
  }
  // The gap penalty shortens steps by more than half, so the learning rate can be twice as high.
  return {.rule = Rule::dana_gap, .rate_scale = 2, .warmup = kWarmup, .clip_ratio = kClipRatio};
}

// The noise of a mean of N gradients falls as sqrt(N), until curvature limits the step.
double scale_for_mean(double gradients) {
  constexpr double kLargestScale = 4;
  return std::min(std::sqrt(gradients), kLargestScale);
}

// Muon bears a gradient that is one or two updates old, so nobody need wait.
Policy automatic_muon(const PolicyOptions& options, int workers, Workload workload) {
  constexpr int kLeastToHalve = 16;
  constexpr int64_t kFewUpdates = 250;
  constexpr double kNormalisedPower = 0.75;
  constexpr double kLargestNormalisedScale = 8;
  Policy policy{.rule = Rule::rounds, .warmup = kWarmup, .clip_norm = 1};
  // A deep network gains more from twice the updates than it loses to twice the staleness. Node
  // masters keep whole rounds, since each costs their links an all-reduce.
  const bool halves = workload.normalised && !workload.node_sums && workers >= kLeastToHalve &&
                      options.quorum.value_or(0) == 0 &&
                      workload.planned_steps / options.accumulate / workers < kFewUpdates;
  policy.round_size = options.round_size == 0 && halves ? workers / 2 : options.round_size;
  const auto gradients = static_cast<double>(policy.round_size > 0 ? policy.round_size : workers);
  // Before a batch norm, a long step also lengthens the weights, which makes the next ones gentler.
  policy.rate_scale = workload.normalised
                          ? std::min(std::pow(gradients, kNormalisedPower), kLargestNormalisedScale)
                          : scale_for_mean(gradients);
  policy.decay_scale = gradients / policy.rate_scale;  // an epoch shrinks the weights as much
  return policy;
}

// Before a batch norm only a filter's direction counts, and a short run turns it too little unless
// the learning rate grows with the round. Warm-up and clipping make twice the linear rule safe.
double scale_for_normalised_sgd(int workers, double headroom) {
  constexpr double kLargestScale = 16;
  return std::clamp(std::min(2.0 * workers, headroom), 1.0, kLargestScale);
}

// What `--rule auto` means. docs/workers.md has the measurements.
Policy automatic_policy(const PolicyOptions& options, int workers, Workload workload,
                        bool wants_rounds) {
  constexpr int64_t kManyUpdates = 1000;
  if (workers == 1) return {.rule = Rule::shared};
  if (workload.muon) return automatic_muon(options, workers, workload);
  const bool short_plan = options.round_size == 0 &&
                          workload.planned_steps / options.accumulate / workers < kManyUpdates;
  Policy policy{.rule = Rule::rounds, .warmup = kWarmup, .clip_ratio = kClipRatio};
  if (workload.only_sgd && workload.normalised && short_plan && options.quorum.value_or(1) > 0) {
    policy.quorum = 1;
    policy.rate_scale = scale_for_normalised_sgd(workers, workload.headroom);
    return policy;
  }
  if (workload.only_sgd && workers <= kMostForDanaGap && !wants_rounds)
    return automatic_dana(workers);
  // These optimizers bear a stale gradient only in a long run, and at a lower learning rate.
  const int64_t gradients = options.round_size > 0 ? options.round_size : workers;
  const double scale = scale_for_mean(static_cast<double>(gradients));
  policy.quorum = short_plan ? 1 : 0;
  policy.rate_scale = short_plan ? scale : std::max(1.0, scale / 2);
  return policy;
}

Policy named_policy(const std::string& name) {
  for (const Rule rule : {Rule::shared, Rule::dana, Rule::dana_gap, Rule::rounds}) {
    if (name != to_string(rule)) continue;
    return {.rule = rule, .warmup = rule == Rule::shared ? 0 : kWarmup};
  }
  throw InputError(fmt::format("--rule {}: choose auto, rounds, shared, dana or dana-gap", name));
}

void settle_rounds(Policy& policy, const PolicyOptions& options, int workers) {
  if (policy.rule != Rule::rounds) return;
  policy.quorum = workers == 1 ? 0 : options.quorum.value_or(policy.quorum);
  // Whoever asks for all of the workers gets them all.
  if (policy.quorum > 0) policy.grace = options.grace.value_or(options.quorum == 1 ? 0 : kGrace);
  if (options.round_size > 0 && workers > 1) policy.round_size = options.round_size;
  constexpr double kFurthestForecast = 8;
  const auto size = static_cast<double>(policy.round_size > 0 ? policy.round_size : workers);
  const double staleness = std::min(workers / size, kFurthestForecast);
  policy.forecast = options.forecast.value_or(policy.quorum == 0 && workers > 1 ? staleness : 0);
}

}  // namespace

bool uses(const ParamLayout& params, Method::Kind kind) {
  return std::ranges::any_of(params.params(), [kind](const ParamInfo& param) {
    return param.learning.method.kind == kind;
  });
}

bool only_sgd(const ParamLayout& params) {
  return std::ranges::all_of(params.params(),
                             [](const ParamInfo& param) { return param.learning.method.is_sgd(); });
}

double sgd_headroom(const ParamLayout& params) {
  // Limits on lr / (1 - momentum), from small networks that were trained beyond them. No norm
  // tames a dense layer, and its curvature grows with its inputs.
  constexpr double kLongestStep = 16;
  constexpr double kLongestStepTimesInputs = 8000;
  double headroom = std::numeric_limits<double>::infinity();
  for (const ParamInfo& param : params.params()) {
    const Learning& learning = param.learning;
    if (param.frozen || param.is_state || learning.is_bias || learning.rate.base == 0) continue;
    const double inputs = param.dims.size() == 2 ? static_cast<double>(param.row.size()) : 1;
    const double limit = std::min(kLongestStep, kLongestStepTimesInputs / inputs);
    headroom = std::min(headroom, limit * (1 - learning.momentum) / learning.rate.base);
  }
  return headroom;
}

std::optional<Method> adamw_of(const ParamLayout& params) {
  for (const ParamInfo& param : params.params()) {
    if (param.learning.method.kind == Method::Kind::adamw) return param.learning.method;
  }
  return std::nullopt;
}

std::string to_string(Rule rule) {
  switch (rule) {
    case Rule::dana: return "dana";
    case Rule::dana_gap: return "dana-gap";
    case Rule::rounds: return "rounds";
    default: return "shared";
  }
}

int64_t Policy::steps_per_update(int workers) const {
  if (rule != Rule::rounds) return accumulate;
  if (quorum == 0 && round_size > 0) return accumulate * round_size;
  constexpr double kRounding = 1e-9;  // 0.7 * 10 is above 7
  const double needed = quorum > 0 ? std::ceil(quorum * workers - kRounding) : workers;
  return accumulate * std::max<int64_t>(1, std::llround(needed));
}

Policy choose_policy(const PolicyOptions& options, int workers, Workload workload) {
  const bool wants_rounds =
      workload.node_sums || options.quorum || options.forecast || options.round_size > 0;
  if (options.round_size > 0 && options.quorum > 0) {
    throw InputError(
        "--round-size: under --quorum, the workers that report make a round; drop one");
  }
  Policy policy;
  if (options.rule == kAutoDana && !wants_rounds) {
    policy = automatic_dana(workers);
  } else if (options.rule == "auto" || options.rule == kAutoDana) {
    policy = automatic_policy(options, workers, workload, wants_rounds);
  } else {
    policy = named_policy(options.rule);
    const char* needs_rounds = workload.node_sums ? "--masters per-node" : nullptr;
    if (options.quorum > 0) needs_rounds = "--quorum";
    if (options.round_size > 0) needs_rounds = "--round-size";
    if (policy.rule != Rule::rounds && needs_rounds != nullptr) {
      throw InputError(
          fmt::format("--rule {}: {} needs --rule rounds or auto", options.rule, needs_rounds));
    }
  }
  if (workload.node_sums) policy.rule = Rule::rounds;
  policy.rate_scale *= options.rate_scale;
  policy.adjust_every = options.adjust_every;
  policy.adjust_factor = options.adjust_factor;
  policy.warmup = options.warmup.value_or(policy.warmup);
  if (options.clip_norm > 0 || options.clip_ratio) policy.clip_norm = options.clip_norm;
  policy.clip_ratio = options.clip_ratio.value_or(policy.clip_ratio);
  policy.gap_unit = options.gap_unit.value_or(policy.gap_unit);
  policy.accumulate = options.accumulate;
  policy.ema = options.ema;
  settle_rounds(policy, options, workers);
  return policy;
}

std::string to_string(const Policy& policy) {
  std::string text = to_string(policy.rule);
  if (policy.round_size > 0) text += fmt::format(" of {} gradients", policy.round_size);
  if (policy.quorum > 0) text += fmt::format(", quorum {:.3g}", policy.quorum);
  if (policy.accumulate > 1) text += fmt::format(", accumulating {} batches", policy.accumulate);
  if (policy.rate_scale != 1) text += fmt::format(", rates x {:.3g}", policy.rate_scale);
  if (policy.decay_scale != 1) text += fmt::format(", Muon's decay x {:.3g}", policy.decay_scale);
  if (policy.warmup > 0) text += fmt::format(", warm-up over {:.3g}%", 100 * policy.warmup);
  if (policy.clip_norm > 0) text += fmt::format(", clipped at {:.3g}", policy.clip_norm);
  if (policy.clip_ratio > 0) {
    text += fmt::format(", clipped at {:.3g} x the average norm", policy.clip_ratio);
  }
  if (policy.rule == Rule::dana_gap) text += fmt::format(", gap unit {:.3g}", policy.gap_unit);
  return text;
}

Schedules schedules(const Policy& policy, const Learning& learning, const Position& position) {
  const auto steps = static_cast<double>(position.planned_steps);
  const auto done = static_cast<double>(position.step);
  const auto reached = static_cast<double>(position.step + position.batches);
  const double warmup = std::max<double>(policy.warmup, learning.warmup);
  const double warmed = warmup > 0 ? std::min(1.0, reached / (warmup * steps)) : 1;
  const double scale = policy.rate_scale / learning.period;
  const double adjusted = std::pow(policy.adjust_factor, position.step / policy.adjust_every);
  return {.lr = scale * warmed * adjusted * rate_at(learning.rate, done / steps, policy.epochs),
          .peak_lr = scale * learning.rate.base,
          .t = position.t,
          .decay_scale = policy.decay_scale};
}

UpdateCoefficients coefficients(const Policy& policy, const ParamInfo& param, int64_t step,
                                int64_t planned_steps) {
  if (param.frozen || param.is_state) return {};
  const Learning& learning = param.learning;
  const Schedules now = schedules(policy, learning, {step, 1, planned_steps, step + 1});
  if (learning.method.kind == Method::Kind::adamw) return op::coefficients_of(adamw(learning, now));
  const bool classical = !policy.is_dana() && learning.method.kind == Method::Kind::sgd;
  return op::coefficients_of(classical ? sgd(learning, now) : dana(learning, now, policy.gap_unit));
}

}  // namespace fastnet::optim
