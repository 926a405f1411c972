#pragma once

#include "fastnet/data/data_set.h"
#include "fastnet/train/progress.h"

namespace fastnet::training {

// Notes in `progress` what the data looks like now, so that a resume can tell if it has changed.
// Logs it if the pixels already have, and forgets the damaged images that have been mended.
void identify_data(const data::DataSet& data, Progress& progress);

}  // namespace fastnet::training
