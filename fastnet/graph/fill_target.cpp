#include "fastnet/graph/fill_target.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"

namespace fastnet::op {

void fill_target(const Target& target, const Batch& batch, Shape shape, std::span<float> out) {
  std::ranges::fill(out, 0.0F);
  if (batch.samples.empty()) return;
  const auto size = static_cast<size_t>(shape.size());
  const std::span<float> rows = out.first(batch.samples.size() * size);
  const auto given = std::ranges::find(batch.targets, target.name, &nn::TargetRows::name);
  if (given != batch.targets.end() && given->values.size() == rows.size()) {
    std::ranges::copy(given->values, rows.begin());
  } else if (given == batch.targets.end() && target.name == nn::kSampleWeight) {
    std::ranges::fill(rows, 1.0F);
  } else if (given == batch.targets.end() && target.name == nn::kTargets) {
    for (size_t n = 0; n < batch.samples.size(); ++n) {
      const auto label = static_cast<size_t>(batch.samples[n].label);
      if (label < size) rows[n * size + label] = 1;
    }
  } else {
    throw Error(fmt::format("the data has no target \"{}\" of {}", target.name, to_string(shape)));
  }
  for (size_t i = 0; i < rows.size() && !target.mean.empty(); ++i) {
    rows[i] = (rows[i] - target.mean[i % size]) / target.std[i % size];
  }
}

}  // namespace fastnet::op
