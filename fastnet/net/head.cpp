#include "fastnet/net/head.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "fastnet/core/error.h"
#include "fastnet/net/drawing.h"
#include "parser/text.h"

namespace fastnet::nn {
namespace {

// "layer1" also takes "layer1.0.conv1", as the module of that name would in PyTorch.
bool names_layer(const std::string& pattern, const std::string& name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::set<std::string> layers_to_freeze(const BuiltNetwork& net) {
  std::set<int> heads;
  for (const std::vector<int>& head : heads_of(net)) heads.insert(head.begin(), head.end());
  std::set<std::string> chosen;
  for (const std::string& pattern : net.options.freeze) {
    std::vector<std::string> others;
    bool found = false;
    for (int i = 0; i < std::ssize(net.facts); ++i) {
      const LayerFacts& layer = net.facts[i];
      if (pattern == "backbone" ? !heads.contains(i) : names_layer(pattern, layer.name)) {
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

void fit_costs_to_task(Draft& draft) {
  const NetworkOptions& options = draft.net.options;
  if (options.task.value_or(Task::multiclass) == Task::multiclass) return;
  const char* regression = options.squared_loss ? "cost.mse" : "cost.huber";
  std::vector<parser::LayerSpec>& layers = draft.spec.layers;
  std::vector<int> softmaxes;
  for (parser::LayerSpec& cost : layers) {
    if (cost.type != "cost.logreg" && cost.type != "cost.crossent") continue;
    const int input = cost.inputs.back();
    if (input == parser::LayerSpec::kUnknown || layers[input].type != "softmax") continue;
    softmaxes.push_back(input);
    cost.type = options.task == Task::regression ? regression : "cost.bce_logits";
    cost.inputs = {input};
    for (const char* key : {"smoothing", "topk"}) {
      if (parser::Entry* entry = cost.definition.find(key)) entry->used = true;
      if (parser::Entry* entry = cost.params ? cost.params->find(key) : nullptr) entry->used = true;
    }
    draft.net.notes.push_back(
        fmt::format("the task is {}, so {} is a {}, without the softmax before it",
                    to_string(*options.task), parser::quote(cost.name), cost.type));
  }
  for (const int softmax : softmaxes) layers[softmax].type = "pass";
}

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

std::string width_key(const LayerFacts& layer) {
  for (const char* key : {"outputs", "outputSize", "filters", "numFilter"}) {
    if (layer.parameters > 0 && std::ranges::count(layer.keys, key) > 0) return key;
  }
  return "";
}

std::vector<std::vector<int>> heads_of(const BuiltNetwork& net) {
  std::vector<std::vector<int>> heads;
  for (const Node& cost : net.nodes) {
    if (!cost.layer->classifies() && !cost.layer->head()) continue;
    std::vector<int> path{cost.inputs.back()};
    while (width_key(net.facts[path.back()]).empty() && net.nodes[path.back()].inputs.size() == 1) {
      path.push_back(net.nodes[path.back()].inputs[0]);
    }
    heads.emplace_back(path.rbegin(), path.rend());
  }
  return heads;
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
  int64_t trained = 0;
  for (const ParamInfo& param : params)
    trained += param.frozen || param.is_state ? 0 : param.size();
  net.notes.push_back(fmt::format("--freeze leaves {} parameters trainable", with_commas(trained)));
  net.params = ParamLayout(std::move(params));
}

}  // namespace fastnet::nn
