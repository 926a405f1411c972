#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

// Throws unless there are images, and one label for each. `origin` names the labels' file.
Split make_split(std::shared_ptr<const ImageSource> images, std::vector<int32_t> labels,
                 const std::string& origin);

// Throws unless each label is that of a class.
void check_labels(const std::vector<int32_t>& labels, size_t classes, const std::string& origin);

// "0", "1", ...
std::vector<std::string> numbered_classes(size_t count);
// The classes of a format that has only labels. Throws for a label far beyond all the others.
std::vector<std::string> infer_classes(const std::vector<int32_t>& labels,
                                       const std::string& origin);

}  // namespace fastnet::data
