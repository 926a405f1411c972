#include "tests/support/networks.h"

#include <algorithm>

#include "fastnet/core/error.h"
#include "parser/text.h"

namespace fastnet::test {
namespace {

SourceFile file_of(std::string name, std::string cfg) {
  std::ranges::replace(cfg, ' ', '\n');
  return {std::move(name), std::move(cfg)};
}

template <class Item>
const Item& named(const std::vector<Item>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found == items.end()) throw Error("the network has no " + name);
  return *found;
}

}  // namespace

Network network_of(const std::string& cfg, const NetworkOptions& options,
                   const std::string& params) {
  NetworkSource source{file_of("net.cfg", cfg)};
  if (!params.empty()) source.params = file_of("params.cfg", params);
  return {source, options};
}

std::string errors_of(const std::string& cfg, const NetworkOptions& options,
                      const std::string& params) {
  try {
    network_of(cfg, options, params);
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string warnings_of(const Network& network) { return parser::join(network.warnings(), "\n"); }

const LayerFacts& layer_of(const Network& network, const std::string& name) {
  return named(network.layers(), name);
}

const ParamInfo& param_of(const Network& network, const std::string& name) {
  return named(network.params().params(), name);
}

}  // namespace fastnet::test
