#pragma once

#include "fastnet/config/job_spec.h"

namespace fastnet::training {

// Says what the data was taken to be, and warns of images and batches that cannot be right.
void log_input(const JobSpec& spec);

}  // namespace fastnet::training
