#pragma once

// Taking a test split from data that has none, and finding it again.

#include <string>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Moves the same share of each class to the test split. A class keeps a training image. The choice
// goes by the images' keys, and not by the run's seed, so that every run holds out the same.
void hold_out(DataSet& data, double share, const std::string& path, int rules);

// Whether `all` is the data that `holdout` was taken from, perhaps moved, added to or thinned out.
bool is_taken_from(const Holdout& holdout, const Split& all);

// The images of `all` that are held out, or the others. Its labels must be in the original order.
Split held_part(const Holdout& holdout, const Split& all, bool held);

}  // namespace fastnet::data
