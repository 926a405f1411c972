#include "fastnet/optim/lr_schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fastnet::optim {

double rate_at(const Schedule& schedule, double progress, int64_t epochs) {
  const auto& [kind, base, factor, phases, floor, milestones] = schedule;
  switch (kind) {
    case Schedule::Kind::linear: return base * (1 - progress) + base / factor * progress;
    case Schedule::Kind::exponential: return base * std::pow(factor, -progress);
    case Schedule::Kind::stepped: {
      if (phases == 1) return base / factor;
      const double phase = std::max(0.0, std::ceil(progress * phases) - 1);
      return base * std::pow(factor, -phase / (phases - 1));
    }
    case Schedule::Kind::discrete:
      return base * std::pow(factor, std::min(phases - 1.0, std::floor(progress * phases)));
    case Schedule::Kind::cosine:
      return base * (floor + (1 - floor) * (1 + std::cos(std::numbers::pi * progress)) / 2);
    case Schedule::Kind::milestones: {
      const auto passed = std::ranges::count_if(milestones, [=](double milestone) {
        constexpr double kRounding = 1e-12;
        return progress + kRounding >=
               milestone / (milestone < 1 ? 1 : static_cast<double>(epochs));
      });
      return base * std::pow(factor, passed);
    }
    default: return base;
  }
}

std::string to_string(const Schedule& schedule) {
  const auto& [kind, base, factor, phases, floor, milestones] = schedule;
  switch (kind) {
    case Schedule::Kind::linear:
      if (std::isinf(factor)) return fmt::format("linear[base={}]", base);
      return fmt::format("linear[base={};tgtFactor={}]", base, factor);
    case Schedule::Kind::exponential: return fmt::format("exp[base={};tgtFactor={}]", base, factor);
    case Schedule::Kind::stepped:
      return fmt::format("dexp[base={};tgtFactor={};numSteps={}]", base, factor, phases);
    case Schedule::Kind::discrete:
      return fmt::format("DiscreteExp(base={};factor={};step={})", base, factor, phases);
    case Schedule::Kind::cosine:
      if (floor == 0) return fmt::format("cosine[base={}]", base);
      return fmt::format("cosine[base={};min={:g}]", base, base * floor);
    case Schedule::Kind::milestones:
      return fmt::format("step[base={};factor={};at={}]", base, factor, fmt::join(milestones, ","));
    default: return fmt::format("{}", base);
  }
}

}  // namespace fastnet::optim
