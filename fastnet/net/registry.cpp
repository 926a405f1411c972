#include "fastnet/net/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "fastnet/core/error.h"
#include "fastnet/net/registrations.h"

namespace fastnet {
namespace {

constexpr auto kFirstTypes = std::to_array<std::string_view>(
    {"batchnorm", "cmrnorm",       "cnorm",    "concat",      "conv",      "cost",
     "cost.bce",  "cost.crossent", "cost.dce", "cost.logreg", "cost.sum2", "data",
     "dropout",   "dropout2",      "eltmax",   "eltsum",      "fc",        "globalpool",
     "local",     "neuron",        "pass",     "pool",        "rnorm",     "softmax"});

bool is_in_this_library(const void* address) {
  Dl_info ours{};
  Dl_info theirs{};
  return dladdr(&kFirstTypes, &ours) != 0 && dladdr(address, &theirs) != 0 &&
         ours.dli_fbase == theirs.dli_fbase;
}

}  // namespace

bool LayerRegistration::yields() const {
  return built_in && std::ranges::count(kFirstTypes, type->name) == 0;
}

std::vector<LayerRegistration>& layer_registrations() {
  static std::vector<LayerRegistration> all;
  return all;
}

const LayerType* find_layer_type(const std::string& name) {
  const LayerRegistration* found = nullptr;
  for (const LayerRegistration& each : layer_registrations()) {
    if (each.type == nullptr || each.type->name != name) continue;
    if (found != nullptr && (each.built_in || !found->yields())) {
      throw Error("the layer type \"" + name + "\" is registered twice");
    }
    found = &each;
  }
  return found != nullptr ? found->type : nullptr;
}

std::vector<std::string> layer_type_names() {
  std::vector<std::string> names;
  for (const LayerRegistration& each : layer_registrations()) {
    if (each.type != nullptr) names.emplace_back(each.type->name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace fastnet

bool fastnet_register_layer(int api_version, uint64_t api_layout, const void* type) noexcept {
  const bool ours =
      api_version == fastnet::kLayerApiVersion && api_layout == fastnet::kLayerApiLayout;
  fastnet::layer_registrations().push_back(
      {api_version, ours ? static_cast<const fastnet::LayerType*>(type) : nullptr,
       fastnet::is_in_this_library(type)});
  return ours;
}
