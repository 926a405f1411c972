#pragma once

// The start of a new run: from the initialisers, or from another run's weights.

#include "fastnet/train/resume.h"

namespace fastnet::training {

// With `init_from` and no network file, takes that run's network, fits a new head to the data, and
// chooses the learning rates. With both, takes the layers that match by name and shape.
Start new_start(TrainOptions options, data::DataSet data);

}  // namespace fastnet::training
