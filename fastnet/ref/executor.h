#pragma once

// The reference executor: slow, obvious and in double. The back ends are tested against it, and
// gradient checks run on it.

#include <functional>
#include <span>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/graph/program.h"

namespace fastnet::ref {

// All that one step computed.
struct Step {
  double loss = 0;    // the batch's mean training loss, which `gradient` is the gradient of
  StepReport report;  // as a back end would give it
  std::vector<double> gradient;              // flat, like the weights; empty in test mode
  std::vector<std::vector<double>> tensors;  // one per tensor of the program

  // Every row, channel last. Empty if the program neither writes nor reads the tensor.
  const std::vector<double>& operator[](Value value) const { return tensors[value.id]; }
};

// Applied to every real number that an op writes, to mimic a narrow compute type.
using Rounding = std::function<double(double)>;

// `weights` is the flat buffer of program.params, and the batch's pixels are in host memory.
// Custom ops run their CPU kernel with the type f64.
Step run(const Program& program, std::span<const double> weights, const Batch& batch,
         const Normalization& normalization = {}, const Rounding& rounding = {});

}  // namespace fastnet::ref
