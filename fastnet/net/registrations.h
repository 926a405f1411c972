#pragma once

#include <cstdint>
#include <vector>

namespace fastnet {

struct LayerType;

// One call of fastnet_register_layer().
struct LayerRegistration {
  int api_version = 0;
  const LayerType* type = nullptr;  // null if it was built against other headers
};

// In the order of the calls, so the loader can see and undo what a library added.
std::vector<LayerRegistration>& layer_registrations();

}  // namespace fastnet
