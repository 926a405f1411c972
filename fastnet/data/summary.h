#pragma once

// What was understood of a data set, and what cannot be right about it. Each string is one line.

#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// By class, or by label.
std::vector<int64_t> class_counts(const Split& split, size_t classes);

struct TargetStatistics {
  std::vector<double> mean;
  std::vector<double> deviation;
};
TargetStatistics target_statistics(const TargetTable& table);

// "3 classes", "1 regression target"
std::string describe_task(const DataSet& data);
// Its splits, with their first classes and counts, and then its notes.
std::vector<std::string> describe(const DataSet& data);
// DataSet::warnings, and what the labels give cause for.
std::vector<std::string> all_warnings(const DataSet& data);
// Logs both.
void log_description(const DataSet& data);

// Looks at a sample of the split as the network would see it.
std::vector<std::string> image_warnings(const Split& split, const Preprocessing& preprocessing);
// Empty unless the mean and the deviation are on PyTorch's scale of 0 to 1.
std::string normalization_warning(const Normalization& normalization);

}  // namespace fastnet::data
