#pragma once

#include <string>

#include "fastnet/core/param_layout.h"

namespace fastnet::optim {

// `progress` runs from 0 to 1 over the whole planned run, which has this many epochs.
double rate_at(const Schedule& schedule, double progress, int64_t epochs = 1);

// As a .cfg file spells it: "0.01" or "linear[base=0.01;tgtFactor=100]".
std::string to_string(const Schedule& schedule);

}  // namespace fastnet::optim
