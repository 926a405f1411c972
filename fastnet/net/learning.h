#pragma once

// The keys that say how a parameter learns.

#include <vector>

#include "fastnet/core/param_layout.h"
#include "fastnet/net/options.h"

namespace fastnet {

// Unless the keys are `required`, they have the original fastnet's defaults.
// Both also read the keys that weights and biases share, such as `optimizer`.
// From epsW, momW and wc: one for each input.
std::vector<Learning> read_weight_learning(Options& options, bool required);
// From epsB, momB and wcB.
Learning read_bias_learning(Options& options, bool required);

}  // namespace fastnet
