#pragma once

#include <string>
#include <vector>

#include "fastnet/net/network.h"

namespace fastnet {

struct ImportReport {
  int64_t taken = 0;
  std::vector<std::string> missing;  // a sentence for each parameter that keeps its first values
  std::vector<std::string> unused;   // tensors of the file that no parameter is named after
};

// Saves step 0 of a new run, with the weights of a safetensors file that match by name and shape.
// `classes` has a name for each class. Throws an InputError if nothing matches or `run` is in use.
ImportReport import_weights(const Network& network, const std::string& path,
                            const std::vector<std::string>& classes, const std::string& run);

}  // namespace fastnet
