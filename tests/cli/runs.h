#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/support/workspace.h"

namespace fastnet::test {

inline constexpr const char* kResume = "fastnet train --resume run --threads 1 ";

// The largest difference between two runs' weights.
inline double distance(const Workspace& dir, const std::string& one, const std::string& other) {
  const checkpoint::Tensors a = checkpoint::load(dir / one).checkpoint.weights;
  const checkpoint::Tensors b = checkpoint::load(dir / other).checkpoint.weights;
  double largest = 0;
  for (size_t t = 0; t < a.size(); ++t) {
    for (size_t i = 0; i < a[t].values.size(); ++i) {
      largest = std::max<double>(largest, std::abs(a[t].values[i] - b[t].values[i]));
    }
  }
  return largest;
}

}  // namespace fastnet::test
