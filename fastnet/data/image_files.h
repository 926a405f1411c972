#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fastnet/data/image.h"

namespace fastnet::data {

// Image files, decoded when they are read. `names` is their paths end to end, each
// followed by a zero byte, which takes far less memory than a million strings would.
std::shared_ptr<const ImageSource> file_source(std::string prefix, std::string names,
                                               const PixelRules& rules = {});
std::shared_ptr<const ImageSource> file_source(const std::vector<std::string>& paths,
                                               const PixelRules& rules = {});

}  // namespace fastnet::data
