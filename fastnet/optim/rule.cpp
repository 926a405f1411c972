#include "fastnet/optim/rule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fastnet/core/error.h"
#include "fastnet/optim/lr_schedule.h"

namespace fastnet::optim {
namespace {

constexpr double kDanaWarmup = 0.15;

// What `--rule auto` means.
Policy automatic_policy(int workers) {
  if (workers == 1) return {.rule = Rule::shared};
  if (workers <= 4) return {.rule = Rule::dana, .warmup = kDanaWarmup, .clip_ratio = 1.5};
  // The gap penalty shortens steps by more than half, so the rate can be twice as high.
  return {.rule = Rule::dana_gap, .rate_scale = 2, .warmup = kDanaWarmup, .clip_ratio = 1.5};
}

Policy named_policy(const std::string& name) {
  for (const Rule rule : {Rule::shared, Rule::dana, Rule::dana_gap}) {
    if (name != to_string(rule)) continue;
    return {.rule = rule, .warmup = rule == Rule::shared ? 0 : kDanaWarmup};
  }
  throw InputError(fmt::format("--rule {}: choose auto, shared, dana or dana-gap", name));
}

// v = momentum * v - rate * d, then w += v. With an update period, the velocity gathers the
// period's gradients, and only the last one moves the weights.
UpdateCoefficients shared_momentum(const Learning& learning, double rate, int64_t step) {
  const int64_t phase = step % learning.period;
  return {.decay = learning.decay,
          .momentum = phase == 0 ? learning.momentum : 1,
          .gain = static_cast<float>(-rate),
          .velocity_step = phase == learning.period - 1 ? 1.0F : 0.0F};
}

// v = momentum * v + d, then w -= rate * (momentum * v + d), where v is the worker's own.
UpdateCoefficients dana(const Learning& learning, double rate, double gap_unit) {
  return {.decay = learning.decay,
          .momentum = learning.momentum,
          .gain = 1,
          .velocity_step = static_cast<float>(-rate * learning.momentum),
          .direct_step = static_cast<float>(-rate),
          .gap_unit = static_cast<float>(gap_unit)};
}

// Loshchilov and Hutter's AdamW. The velocity is a running mean of the gradient, which starts at 0
// and is scaled up to make good that bias.
UpdateCoefficients adamw(const Learning& learning, double rate, int64_t step) {
  const double remembered = std::pow(double{learning.momentum}, static_cast<double>(step + 1));
  return {.momentum = learning.momentum,
          .gain = 1 - learning.momentum,
          .velocity_step = static_cast<float>(-rate / (1 - remembered)),
          .shrink = static_cast<float>(rate * learning.decay)};
}

}  // namespace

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
    default: return "shared";
  }
}

Policy choose_policy(const PolicyOptions& options, int workers) {
  Policy policy = options.rule == "auto" ? automatic_policy(workers) : named_policy(options.rule);
  policy.rate_scale *= options.rate_scale;
  policy.adjust_every = options.adjust_every;
  policy.adjust_factor = options.adjust_factor;
  policy.warmup = options.warmup.value_or(policy.warmup);
  policy.clip_norm = options.clip_norm;
  policy.clip_ratio = options.clip_ratio.value_or(policy.clip_ratio);
  policy.gap_unit = options.gap_unit.value_or(policy.gap_unit);
  return policy;
}

std::string to_string(const Policy& policy) {
  std::string text = to_string(policy.rule);
  if (policy.rate_scale != 1) text += fmt::format(", rates x {:.3g}", policy.rate_scale);
  if (policy.warmup > 0) text += fmt::format(", warm-up over {:.3g}%", 100 * policy.warmup);
  if (policy.clip_norm > 0) text += fmt::format(", clipped at {:.3g}", policy.clip_norm);
  if (policy.clip_ratio > 0) {
    text += fmt::format(", clipped at {:.3g} x the average norm", policy.clip_ratio);
  }
  if (policy.rule == Rule::dana_gap) text += fmt::format(", gap unit {:.3g}", policy.gap_unit);
  return text;
}

UpdateCoefficients coefficients(const Policy& policy, const ParamInfo& param, int64_t step,
                                int64_t planned_steps) {
  if (param.frozen || param.is_state) return {};
  const Learning& learning = param.learning;
  const auto steps = static_cast<double>(planned_steps);
  const auto done = static_cast<double>(step);
  const double warmup = std::max<double>(policy.warmup, learning.warmup);
  const double warmed = warmup > 0 ? std::min(1.0, (done + 1) / (warmup * steps)) : 1;
  const double scale = policy.rate_scale / learning.period;
  const double adjusted = std::pow(policy.adjust_factor, step / policy.adjust_every);
  const double rate = scale * warmed * adjusted * rate_at(learning.rate, done / steps);
  if (learning.method.kind == Method::Kind::adamw) return adamw(learning, rate, step);
  // Nesterov's method is DANA with a single velocity.
  if (policy.rule == Rule::shared && learning.method.kind == Method::Kind::sgd)
    return shared_momentum(learning, rate, step);
  // Steps are measured at the full rate, so the penalty fades as the rate falls.
  return dana(learning, rate, policy.gap_unit * scale * learning.rate.base);
}

}  // namespace fastnet::optim
