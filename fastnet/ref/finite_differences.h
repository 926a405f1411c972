#pragma once

#include "fastnet/ref/executor.h"

namespace fastnet::ref {

inline constexpr double kGradientTolerance = 1e-4;

// How far `step.gradient` is, for one parameter, from how the loss really changes with it: a
// relative error, which is infinite if anything is not finite. `step` is run() of the same
// arguments, and `weights` is as it was on return.
//
// A few thousand elements are moved at once in a random direction, so it takes two forward passes.
// If they straddle a kink, such as a ReLU's, shorter moves are tried.
double gradient_error(const Program& program, std::span<double> weights, const Batch& batch,
                      const Step& step, const ParamInfo& param, uint64_t seed);

}  // namespace fastnet::ref
