#pragma once

// Where a run starts from: a checkpoint of its own, another run's weights, or nothing.

#include <optional>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/strategy/parameters.h"
#include "fastnet/train/progress.h"

namespace fastnet::training {

struct Start {
  JobSpec spec;
  Progress progress;
  std::vector<float> weights;
  checkpoint::Tensors state;  // of the optimizer
  bool resumed = false;
};

// The settings that a checkpoint keeps.
checkpoint::Record saved_settings(TrainOptions options);
// Fills in what the user left out. Throws an InputError if a fixed setting has changed.
TrainOptions inherit_settings(TrainOptions options, const checkpoint::Loaded& loaded);

Start start_afresh(const TrainOptions& options);
// Throws an InputError that names the difference if the checkpoint is of another run.
Start start_from(checkpoint::Loaded loaded, const TrainOptions& options);

// Moves the weights and the state out of `start` and into the parameters, which then begin.
void restore(Parameters& parameters, const ParamLayout& layout, Start& start);

}  // namespace fastnet::training
