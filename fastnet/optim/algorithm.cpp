#include "fastnet/optim/algorithm.h"

#include <algorithm>

namespace fastnet::optim {

float* Buffers::saved(const std::string& prefix, bool with_state) {
  const auto found = std::ranges::find(parts_, prefix, &Part::prefix);
  if (found != parts_.end()) return found->data;
  return parts_
      .emplace_back(Part{prefix, unsaved(), with_state ? size_ : trained_size_, with_state})
      .data;
}

float* Buffers::unsaved() {
  return memory_.emplace_back(device_.allocate(size_ * sizeof(float))).as<float>();
}

}  // namespace fastnet::optim
