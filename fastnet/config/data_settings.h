#pragma once

// Between a run's settings and its data.

#include <string>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/config/train_options.h"
#include "fastnet/data/data_set.h"

namespace fastnet::training {

data::DataOptions data_options(const TrainOptions& options);

// Writes what was found by looking into the options, so that the run goes on reading its data so.
// Then gives the training samples their weights, if the options ask for any.
void settle_data(TrainOptions& options, data::DataSet& data);

// What the options and the data say of the network. The data may lack all but its classes.
NetworkOptions network_options(const TrainOptions& options, const data::DataSet& data, Shape input);

// The same network as its constructor gives. If its outputs do not fit the data, the error first
// says what the data was taken to be.
Network network_for(const NetworkSource& source, const NetworkOptions& options,
                    const data::DataSet& data);

// The data rules that a checkpoint's run began with.
int64_t saved_data_rules(const checkpoint::Checkpoint& saved);
// The checkpoint's settings, over the defaults.
TrainOptions saved_options(const checkpoint::Checkpoint& saved);

}  // namespace fastnet::training
