#include "fastnet/graph/tuning_budget.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "fastnet/core/error.h"

namespace fastnet {

double tuning_seconds() {
  constexpr double kUsual = 10;
  constexpr double kMost = 86400;
  const char* text = std::getenv("FASTNET_TUNING_SECONDS");
  if (text == nullptr || *text == '\0') return kUsual;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end == '\0' && seconds >= 0 && seconds <= kMost) return seconds;
  throw InputError(fmt::format("FASTNET_TUNING_SECONDS={}: give a number from 0 to {}, or unset it",
                               text, kMost));
}

void TuningBudget::add(double weight) {
  weight_left_ += weight;
  ++problems_left_;
}

double TuningBudget::take(double weight, double elapsed) {
  const double share = (weight / std::max(weight_left_, weight) + 1.0 / problems_left_) / 2;
  weight_left_ -= weight;
  --problems_left_;
  return share * std::max(seconds_ - elapsed, 0.0);
}

}  // namespace fastnet
