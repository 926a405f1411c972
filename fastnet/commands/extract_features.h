#pragma once

#include <string>

#include "fastnet/config/train_options.h"

namespace fastnet {

// Runs the newest checkpoint of the run over both splits, in test mode, and writes what enters
// the last fc layer: train_features.npy and train_labels.npy, and the same for test.
void write_features(const TrainOptions& asked, const std::string& folder);
// Throws an InputError if that would replace labels that it did not write, such as a data set's.
void check_features_folder(const std::string& folder);

}  // namespace fastnet
