#pragma once

#include <optional>
#include <string>

#include "fastnet/config/job_spec.h"

namespace fastnet::training {

// A warning with its remedy, if averaging batches leaves the run too few updates to learn well.
std::optional<std::string> too_few_updates(const JobSpec& spec);

}  // namespace fastnet::training
