#pragma once

// Settles how images reach the network. Flags win over the .cfg, and the .cfg over what is usual
// for the data.

#include <optional>

#include "fastnet/config/train_options.h"
#include "fastnet/data/data_set.h"
#include "fastnet/net/input_settings.h"

namespace fastnet::training {

// What a data layer says, overruled by the flags. Throws an InputError for a flag's bad value.
InputSettings with_flags(InputSettings settings, const TrainOptions& options);

// For a new run. Without `input` the data must fix one.
Preprocessing choose_preprocessing(const InputSettings& wanted, std::optional<Shape> input,
                                   const data::DataSet& data);

// Brings up to date the parts that may change when a run resumes.
void update_preprocessing(Preprocessing& preprocessing, const InputSettings& wanted);

}  // namespace fastnet::training
