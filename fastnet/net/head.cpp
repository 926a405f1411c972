#include "fastnet/net/head.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "fastnet/core/error.h"
#include "parser/text.h"

namespace fastnet::nn {
namespace {

// "layer1" also takes "layer1.0.conv1", as the module of that name would in PyTorch.
bool matches(const std::string& pattern, const std::string& name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::set<std::string> layers_to_freeze(const BuiltNetwork& net) {
  const int head = head_layer(net);
  std::set<std::string> chosen;
  for (const std::string& pattern : net.options.freeze) {
    std::vector<std::string> others;
    bool found = false;
    for (int i = 0; i < std::ssize(net.facts); ++i) {
      const LayerFacts& layer = net.facts[i];
      if (pattern == "backbone" ? i != head : matches(pattern, layer.name)) {
        chosen.insert(layer.name);
        found = found || layer.parameters > 0;
      } else if (layer.parameters > 0 && others.size() < 8) {
        others.push_back(layer.name);
      }
    }
    if (found) continue;
    throw InputError(
        fmt::format("--freeze {}: matches no layer that has parameters; the first that do are {}",
                    parser::quote(pattern), parser::join(others)));
  }
  return chosen;
}

}  // namespace

void choose_head(BuiltNetwork& net) {
  if (net.accuracy_cost >= 0) return;
  const Node* best = nullptr;
  for (const Node& node : net.nodes) {
    const std::optional<Head> head = node.layer->head();
    if (!head || (best != nullptr && node.coefficient < best->coefficient)) continue;
    best = &node;
    net.head = *head;
    net.probabilities_layer = net.facts[node.inputs.back()].name;
  }
}

int head_layer(const BuiltNetwork& net) {
  const auto output = std::ranges::find(net.facts, net.probabilities_layer, &LayerFacts::name);
  int layer = output == net.facts.end() ? -1 : static_cast<int>(output - net.facts.begin());
  while (layer >= 0 && net.facts[layer].parameters == 0) {
    layer = net.nodes[layer].inputs.empty() ? -1 : net.nodes[layer].inputs[0];
  }
  return layer;
}

void freeze_layers(BuiltNetwork& net) {
  if (net.options.freeze.empty()) return;
  const std::set<std::string> frozen = layers_to_freeze(net);
  std::vector<ParamInfo> params = net.params.params();
  for (ParamInfo& param : params) {
    if (!frozen.contains(param.name.substr(0, param.name.rfind('.')))) continue;
    param.frozen = true;
    param.learning = {};
    param.merge_rate = 0;
  }
  if (std::ranges::all_of(params, [](const ParamInfo& p) { return p.frozen || p.is_state; })) {
    throw InputError("--freeze leaves nothing to train; `--freeze backbone` spares the head");
  }
  net.params = ParamLayout(std::move(params));
}

}  // namespace fastnet::nn
