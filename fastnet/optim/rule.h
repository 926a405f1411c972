#pragma once

// How a gradient becomes an update, given that it may be stale.

#include <cstdint>
#include <optional>
#include <string>

#include "fastnet/core/param_layout.h"
#include "fastnet/graph/update.h"

namespace fastnet::optim {

enum class Rule {
  shared,    // one momentum, with the rate inside it: the update that .cfg files are tuned for
  dana,      // Nesterov momentum for each worker, which sends each to where the weights will be
  dana_gap,  // DANA, but a gradient counts for less where the weight has since moved far
};

std::string to_string(Rule rule);

// What the user asked for. Whatever is unset is chosen by the worker count.
struct PolicyOptions {
  std::string rule = "auto";
  double rate_scale = 1;
  int64_t adjust_every = 100;
  double adjust_factor = 1;
  std::optional<double> warmup;
  double clip_norm = 0;
  std::optional<double> clip_ratio;
  std::optional<double> gap_unit;
};

struct Policy {
  Rule rule = Rule::shared;
  double rate_scale = 1;       // multiplies every rate of the .cfg
  int64_t adjust_every = 100;  // steps, after each of which
  double adjust_factor = 1;    // every rate is multiplied by this once more
  double warmup = 0;           // the share of the run over which rates rise from 0
  double clip_norm = 0;        // the longest gradient; 0 means no limit
  double clip_ratio = 0;       // the same, as a multiple of the recent gradients' norm
  double gap_unit = 1;         // how many average steps of movement halve a gradient
};

// Throws an InputError for an unknown rule.
Policy choose_policy(const PolicyOptions& options, int workers);
std::string to_string(const Policy& policy);

// AdamW's settings, if the network uses it. All workers then share its two running means.
std::optional<Method> adamw_of(const ParamLayout& params);

// For the update that takes a run from `step` to `step + 1`.
UpdateCoefficients coefficients(const Policy& policy, const ParamInfo& param, int64_t step,
                                int64_t planned_steps);

}  // namespace fastnet::optim
