#include "fastnet/net/registry.h"

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/net/registrations.h"

namespace fastnet {

std::vector<LayerRegistration>& layer_registrations() {
  static std::vector<LayerRegistration> all;
  return all;
}

const LayerType* find_layer_type(const std::string& name) {
  const LayerType* found = nullptr;
  for (const auto& [version, type] : layer_registrations()) {
    if (type == nullptr || type->name != name) continue;
    if (found != nullptr) throw Error("the layer type \"" + name + "\" is registered twice");
    found = type;
  }
  return found;
}

std::vector<std::string> layer_type_names() {
  std::vector<std::string> names;
  for (const auto& [version, type] : layer_registrations()) {
    if (type != nullptr) names.emplace_back(type->name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace fastnet

bool fastnet_register_layer(int api_version, uint64_t api_layout, const void* type) noexcept {
  const bool ours =
      api_version == fastnet::kLayerApiVersion && api_layout == fastnet::kLayerApiLayout;
  fastnet::layer_registrations().push_back(
      {api_version, ours ? static_cast<const fastnet::LayerType*>(type) : nullptr});
  return ours;
}
