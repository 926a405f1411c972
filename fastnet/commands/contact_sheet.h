#pragma once

#include <string>

#include "fastnet/config/job_spec.h"

namespace fastnet::report {

struct ContactSheet {
  std::string png;
  int columns = 0;
  std::vector<uint32_t> samples;  // of the training split, row by row
};

// Up to 64 training images, in the order of their classes, as the network gets them in the first
// epoch: cropped, scaled and augmented, but not yet normalised.
ContactSheet draw_contact_sheet(const training::JobSpec& spec);

}  // namespace fastnet::report
