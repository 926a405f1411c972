#pragma once

#include <cstdint>
#include <vector>

namespace fastnet {

struct LayerType;

// One call of fastnet_register_layer().
struct LayerRegistration {
  int api_version = 0;
  const LayerType* type = nullptr;  // null if it was built against other headers
  bool built_in = false;

  // Whether a user's type of this name takes its place. So it is with the types that were built in
  // after release 0.1, whose names users may have had first.
  bool yields() const;
};

// In the order of the calls, so the loader can see and undo what a library added.
std::vector<LayerRegistration>& layer_registrations();

}  // namespace fastnet
