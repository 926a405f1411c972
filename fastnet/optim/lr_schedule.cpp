#include "fastnet/optim/lr_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fastnet::optim {

double rate_at(const Schedule& schedule, double progress) {
  const auto [kind, base, factor, phases] = schedule;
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
    case Schedule::Kind::cosine: return base * (1 + std::cos(std::numbers::pi * progress)) / 2;
    default: return base;
  }
}

std::string to_string(const Schedule& schedule) {
  const auto [kind, base, factor, phases] = schedule;
  switch (kind) {
    case Schedule::Kind::linear: return fmt::format("linear[base={};tgtFactor={}]", base, factor);
    case Schedule::Kind::exponential: return fmt::format("exp[base={};tgtFactor={}]", base, factor);
    case Schedule::Kind::stepped:
      return fmt::format("dexp[base={};tgtFactor={};numSteps={}]", base, factor, phases);
    case Schedule::Kind::discrete:
      return fmt::format("DiscreteExp(base={};factor={};step={})", base, factor, phases);
    case Schedule::Kind::cosine: return fmt::format("cosine[base={}]", base);
    default: return fmt::format("{}", base);
  }
}

}  // namespace fastnet::optim
