#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Throws unless there are images, and one label for each. `origin` names the labels' file.
Split make_split(std::shared_ptr<const ImageSource> images, std::vector<int32_t> labels,
                 const std::string& origin);

// Gives the split nn::kTargets, which has the same number of values for each image.
void set_targets(Split& split, std::vector<float> values);

// Throws unless each label is that of a class.
void check_labels(const std::vector<int32_t>& labels, size_t classes, const std::string& origin);

// "0", "1", ...
std::vector<std::string> numbered_classes(size_t count);

// Throws unless they are whole numbers.
std::vector<int32_t> to_labels(const std::vector<double>& numbers, const std::string& origin);

struct LabelledSplit {
  Split split;
  std::string labels_path;
};

// For a format that has labels but no list of classes. Throws for a label far beyond the others.
DataSet numbered_data(std::string format, LabelledSplit train, std::optional<LabelledSplit> test);

}  // namespace fastnet::data
