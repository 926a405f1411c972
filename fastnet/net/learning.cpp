#include "fastnet/net/learning.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "parser/text.h"
#include "parser/values.h"

namespace fastnet {
namespace {

constexpr Range kMomentum{0, 1};
constexpr Range kDecay{.min = 0};
constexpr int kMaxPhases = 1'000'000;

struct ScheduleForm {
  std::string_view name;
  Schedule::Kind kind;
  std::vector<std::string_view> arguments;
  size_t required;  // the first so many
  std::string_view usage;
};

const std::array<ScheduleForm, 7>& schedule_forms() {
  using enum Schedule::Kind;
  static const std::array<ScheduleForm, 7> forms{{
      {"const", constant, {"base"}, 1, "const[base=B]"},
      {"linear", linear, {"base", "tgtfactor"}, 1, "linear[base=B] or linear[base=B;tgtFactor=T]"},
      {"exp", exponential, {"base", "tgtfactor"}, 2, "exp[base=B;tgtFactor=T]"},
      {"dexp",
       stepped,
       {"base", "tgtfactor", "numsteps"},
       3,
       "dexp[base=B;tgtFactor=T;numSteps=N]"},
      {"cosine", cosine, {"base", "min"}, 1, "cosine[base=B] or cosine[base=B;min=M], M at most B"},
      {"step", milestones, {"base", "factor", "at"}, 3, "step[base=B;factor=F;at=E1,E2,...]"},
      {"discreteexp",
       discrete,
       {"base", "factor", "step"},
       3,
       "DiscreteExp(base=B;factor=F;step=N)"},
  }};
  return forms;
}

// Whether the value is one that the argument can take.
bool set_argument(Schedule& schedule, std::string_view name, const std::string& value) {
  const double number = parser::parse_number(value).value_or(-1);
  if (name == "base") return (schedule.base = number) >= 0;
  if (name == "factor" || name == "tgtfactor") return (schedule.factor = number) > 0;
  if (name == "min") {
    schedule.floor = schedule.base > 0 ? number / schedule.base : 0;
    return number >= 0 && schedule.floor <= 1;
  }
  if (name == "at") {
    for (const std::string& item : parser::split_list(value)) {
      schedule.milestones.push_back(parser::parse_number(item).value_or(0));
    }
    return !schedule.milestones.empty() && std::ranges::min(schedule.milestones) > 0;
  }
  const int64_t phases = parser::parse_integer(value).value_or(0);
  schedule.phases = static_cast<int>(phases);
  return phases >= 1 && phases <= kMaxPhases;
}

std::optional<Schedule> fill(const ScheduleForm& form, const std::vector<std::string>& arguments) {
  if (arguments.size() < form.required || arguments.size() > form.arguments.size()) return {};
  Schedule schedule{form.kind};
  if (form.kind == Schedule::Kind::linear) schedule.factor = HUGE_VAL;  // by default it ends at 0
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::vector<std::string> sides = parser::split_list(arguments[i], '=');
    if (sides.size() != 2 || sides[0] != form.arguments[i]) return {};
    if (!set_argument(schedule, sides[0], sides[1])) return {};
  }
  return schedule;
}

Schedule parse_schedule(Options& options, std::string_view key, const std::string& text) {
  const auto rate = parser::parse_number(text);
  if (rate && *rate >= 0) return {.base = *rate};
  const std::string typed = parser::lower(text);
  const std::string_view name =
      parser::trim(std::string_view(typed).substr(0, typed.find_first_of("[(")));
  const auto& forms = schedule_forms();
  const auto* const form = std::ranges::find(forms, name, &ScheduleForm::name);
  if (form == forms.end()) {
    options.reject(key,
                   fmt::format("{} must be a number of at least 0 or a schedule (const, linear, "
                               "exp, dexp, cosine, step, DiscreteExp), not {}",
                               key, parser::quote(text)));
    return {};
  }
  const auto call = parser::parse_call(typed, ';');
  if (const auto schedule = call ? fill(*form, call->arguments) : std::nullopt) return *schedule;
  options.reject(
      key, fmt::format("write {} as {}, with B at least 0 and the rest above 0, not as {}", key,
                       form->usage, parser::quote(text)));
  return {};
}

// The keys of any optimizer may stay in a file that --optimizer switches to another.
Method read_method(Options& options, bool is_bias) {
  const std::vector<std::string> names{"sgd", "nesterov", "adamw", "muon", "lamb"};
  Options keys = options.tunable();
  int choice = keys.choice("optimizer", names, 0);
  if (is_bias) choice = keys.choice("biasOptimizer", names, choice);
  const auto kind = static_cast<Method::Kind>(choice);
  const float beta2 = keys.get("beta2", 0.999F, {0, 0.999999});
  const float eps =
      keys.get("adamEpsilon", kind == Method::Kind::lamb ? 1e-6F : 1e-8F, {.min = 1e-20});
  const int ns_steps = keys.get("nsSteps", 5, {1, 20});
  const bool renormalize = keys.get("renormalize", false);

  if (kind == Method::Kind::adamw || kind == Method::Kind::lamb) return {kind, beta2, eps};
  // A tensor that does not suit Muon may be given AdamW in its place.
  if (kind == Method::Kind::muon) return {kind, beta2, eps, ns_steps, renormalize};
  return {kind};
}

// The keys that a layer's weights and biases have in common.
Learning read_common(Options& options, bool is_bias) {
  Options keys = options.tunable();
  return {.period = std::max(1, keys.get("updatePeriod", 0, {.min = 0})),
          .warmup = keys.get("warmup", 0.0F, {0, 1}),
          .method = read_method(options, is_bias),
          .is_bias = is_bias};
}

void check_beta(Options& options, const std::string& key, const Learning& learning) {
  const Method::Kind kind = learning.method.kind;
  if ((kind != Method::Kind::adamw && kind != Method::Kind::lamb) || learning.momentum < 1) return;
  options.reject(key, key + " must be below 1 for adamw and lamb");
}

}  // namespace

std::vector<Learning> read_weight_learning(Options& options, bool required) {
  Options keys = options.tunable();
  const auto rates = required ? keys.require_each<std::string>("epsW")
                              : keys.get_each<std::string>("epsW", "0.001");
  const auto momenta = required ? keys.require_each<float>("momW", kMomentum)
                                : keys.get_each("momW", 0.0F, kMomentum);
  const auto decays = required && keys.is(Dialect::cuda_convnet)
                          ? keys.require_each<float>("wc", kDecay)
                          : keys.get_each("wc", 0.0F, kDecay);
  std::vector<Learning> learning(rates.size(), read_common(options, false));
  for (size_t i = 0; i < rates.size(); ++i) {
    learning[i].rate = parse_schedule(keys, "epsW", rates[i]);
    learning[i].momentum = momenta[i];
    learning[i].decay = decays[i];
    check_beta(keys, "momW", learning[i]);
  }
  return learning;
}

Learning read_bias_learning(Options& options, bool required) {
  Options keys = options.tunable();
  const auto rate =
      required ? keys.require<std::string>("epsB") : keys.get<std::string>("epsB", "0.002");
  Learning learning = read_common(options, true);
  learning.rate = parse_schedule(keys, "epsB", rate);
  learning.momentum =
      required ? keys.require<float>("momB", kMomentum) : keys.get("momB", 0.0F, kMomentum);
  learning.decay = keys.get("wcB", 0.0F, kDecay);
  check_beta(keys, "momB", learning);
  return learning;
}

}  // namespace fastnet
