#pragma once

#include <span>
#include <vector>

#include "fastnet/core/param_layout.h"
#include "fastnet/graph/update.h"

namespace fastnet::ref {

// The master's flat buffers.
struct Optimizer {
  std::vector<double> weights;
  std::vector<double> velocity;
  std::vector<double> seen;  // this and the next are empty where an Update's would be null
  std::vector<double> mean_square;
};

// The update op of graph/update.h, on every parameter. It reads the coefficients and numbers of
// `settings` and none of its pointers, so the gradient's norm is known_squared_norm.
void update(const ParamLayout& params, const Update& settings, std::span<const double> gradient,
            Optimizer& optimizer);

}  // namespace fastnet::ref
