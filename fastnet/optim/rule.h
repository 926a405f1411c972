#pragma once

// How gradients become updates, given that they may be stale.

#include <cstdint>
#include <optional>
#include <string>

#include "fastnet/core/param_layout.h"
#include "fastnet/graph/update.h"
#include "fastnet/optim/algorithm.h"

namespace fastnet::optim {

enum class Rule {
  shared,    // each gradient is an update, as if there were one worker
  dana,      // the same, with a momentum for each worker
  dana_gap,  // DANA, but a gradient counts for less where the weight has since moved far
  rounds,    // an update averages about one gradient from each worker
};

std::string to_string(Rule rule);

// The --rule that chooses as version 0.1's `auto` did. Runs begun by that version resume under it.
inline constexpr const char* kAutoDana = "auto-dana";

// What the user asked for. Whatever is unset is chosen by the worker count and the optimizer.
struct PolicyOptions {
  std::string rule = "auto";
  double rate_scale = 1;
  int64_t adjust_every = 100;
  double adjust_factor = 1;
  std::optional<double> warmup;
  double clip_norm = 0;
  std::optional<double> clip_ratio;
  std::optional<double> gap_unit;
  int64_t accumulate = 1;
  std::optional<double> quorum;
  std::optional<double> grace;
  std::optional<double> forecast;
  double ema = 0;
  int64_t round_size = 0;
};

struct Policy {
  Rule rule = Rule::shared;
  double rate_scale = 1;       // multiplies every learning rate of the .cfg
  int64_t adjust_every = 100;  // steps, after each of which
  double adjust_factor = 1;    // every learning rate is multiplied by this once more
  double warmup = 0;           // the share of the run over which learning rates rise from 0
  double clip_norm = 0;        // the longest gradient; 0 means no limit
  double clip_ratio = 0;       // the same, as a multiple of the recent gradients' norm
  double gap_unit = 1;         // how many average steps of movement halve a gradient
  int64_t accumulate = 1;      // the batches that each worker averages
  double quorum = 0;           // the share of the workers that a round needs; 0: nobody waits
  double grace = 0;     // how long a round waits for stragglers, over its time so far; 0: for ever
  double forecast = 0;  // workers get the weights plus this many times the last update
  bool resumes_round = false;  // the checkpoint was saved in mid-round
  double ema = 0;  // the decay, in each update, of a moving average of the weights; 0 keeps none
  int64_t epochs = 1;      // that are planned, for schedules that count them
  double decay_scale = 1;  // multiplies the weight decay of Muon's matrices
  int64_t round_size = 0;  // the gradients in a round without a quorum; 0: one for each worker

  bool is_dana() const { return rule == Rule::dana || rule == Rule::dana_gap; }
  bool sums() const { return rule == Rule::rounds || accumulate > 1 || resumes_round; }
  int64_t steps_per_update(int workers) const;
};

// What `auto` goes by, besides the worker count.
struct Workload {
  bool only_sgd = true;
  bool muon = false;
  bool node_sums = false;
  int64_t planned_steps = 0;
  bool normalised = false;  // it has running statistics, as batch norms do
  double headroom = 1;      // sgd_headroom()
};

// Throws an InputError for an unknown rule, or for a flag that does not go with the rule.
Policy choose_policy(const PolicyOptions& options, int workers, Workload workload = {});
std::string to_string(const Policy& policy);

bool uses(const ParamLayout& params, Method::Kind kind);
bool only_sgd(const ParamLayout& params);  // with classical or Nesterov momentum
// How many times as high SGD's learning rates may be, in a network with batch norms.
double sgd_headroom(const ParamLayout& params);
std::optional<Method> adamw_of(const ParamLayout& params);  // of the first tensor that uses it

// An update's place in the run.
struct Position {
  int64_t step = 0;     // how many came before it
  int64_t batches = 1;  // how many it takes
  int64_t planned_steps = 1;
  int64_t t = 1;  // its number, from 1
};

Schedules schedules(const Policy& policy, const Learning& learning, const Position& position);

// For the update that takes a run from `step` to `step + 1`; see graph/update_coefficients.h.
UpdateCoefficients coefficients(const Policy& policy, const ParamInfo& param, int64_t step,
                                int64_t planned_steps);

}  // namespace fastnet::optim
