#pragma once

// Settles how images reach the network. Flags win over the .cfg, and the .cfg over what is usual
// for the data.

#include <optional>
#include <vector>

#include "fastnet/config/train_options.h"
#include "fastnet/data/data_set.h"
#include "fastnet/net/network.h"

namespace fastnet::training {

// What a data layer says, overruled by the flags. Throws an InputError for a flag's bad value.
InputSettings with_flags(InputSettings settings, const TrainOptions& options);

// For a new run. Without `input` the data must fix one.
Preprocessing choose_preprocessing(const InputSettings& wanted, std::optional<Shape> input,
                                   const data::DataSet& data);

// Brings up to date the parts that may change when a run resumes.
void update_preprocessing(Preprocessing& preprocessing, const InputSettings& wanted);

// The network with an input of each shorter side. Throws an InputError if that changes the shape
// of a parameter.
std::vector<Network> networks_at(const Network& network, const std::vector<int>& sides);

// Throws an InputError if the network cannot learn from a mix of two labels.
void require_soft_targets(const Network& network);

}  // namespace fastnet::training
