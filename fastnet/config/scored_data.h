#pragma once

// Which images a checkpoint is scored on.

#include <string>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/data/data_set.h"

namespace fastnet::training {

struct ScoringChoice {
  std::string data;        // empty means the run's own
  std::string split;       // "train", "val", "test" or "all"; empty means what training tested on
  std::string test_range;  // these two replace the run's
  std::string target;
};

// The images are in `test`, with their labels in the checkpoint's order, and Split::origin says
// what they are. Data without splits is taken whole, unless it is the run's own: then only the
// images that the run held out are. Logs what is left out, and throws an InputError if that is all.
data::DataSet open_scored_data(const checkpoint::Checkpoint& saved, nn::Task task,
                               const ScoringChoice& choice);

// For a checkpoint's `progress`, where open_scored_data() looks for it.
void save_holdout(const data::DataSet& data, checkpoint::Record& progress);

}  // namespace fastnet::training
