#include "fastnet/net/built_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fastnet/core/error.h"
#include "fastnet/net/drawing.h"
#include "fastnet/net/head.h"
#include "fastnet/net/layer_builder.h"
#include "fastnet/net/limits.h"
#include "fastnet/net/overrides.h"
#include "fastnet/net/section_reader.h"
#include "parser/text.h"

namespace fastnet {
namespace {

using parser::quote;

void check_options(const NetworkOptions& options) {
  const auto [channels, height, width] = options.input;
  if (std::min({channels, height, width}) < 1 || channels > kMaxExampleElements / height / width) {
    throw InputError(fmt::format("an input of {} must have from 1 to the limit of {} elements",
                                 to_string(options.input), kMaxExampleElements));
  }
  if (options.classes < 0 || options.classes > kMaxExampleElements) {
    throw InputError(fmt::format("the number of classes must be from 0 to the limit of {}, not {}",
                                 kMaxExampleElements, options.classes));
  }
}

void report_unused_defaults(Draft& draft) {
  std::set<std::string> distinct;
  for (const LayerFacts& layer : draft.net.facts)
    distinct.insert(layer.keys.begin(), layer.keys.end());
  const std::vector<std::string> keys(distinct.begin(), distinct.end());
  for (const auto& defaults : draft.spec.defaults) {
    for (const auto& [name, entry] : defaults->entries) {
      if (entry.used) continue;
      const std::string problem = "no layer uses the default " + quote(entry.key);
      const bool is_known = std::ranges::count(keys, name, parser::lower) > 0;
      if (const std::string meant = is_known ? "" : intended_key(entry, keys); !meant.empty()) {
        draft.diagnostics.error(entry.place, problem + "; did you mean " + quote(meant) + "?");
      } else if (draft.knows_all_keys) {
        draft.diagnostics.warn(entry.place, problem + familiar_key_hint(entry, keys));
      }
    }
  }
}

void report_idle_layers(Draft& draft) {
  const std::vector<parser::LayerSpec>& layers = draft.spec.layers;
  if (std::ranges::none_of(layers, &parser::LayerSpec::is_cost)) {
    return draft.diagnostics.warn({draft.net.source.layers.name},
                                  "there is no cost layer, so the network cannot be trained");
  }
  std::vector<bool> feeds_cost(layers.size());
  for (size_t i = layers.size(); i-- > 0;) {
    if (feeds_cost[i] || layers[i].is_cost()) {
      for (const int input : layers[i].inputs) feeds_cost[input] = true;
    } else if (!layers[i].is_data()) {
      draft.diagnostics.warn(layers[i].definition.place,
                             "layer " + quote(layers[i].name) +
                                 " feeds no cost layer, so it does not affect training");
    }
  }
}

void settle_params(Draft& draft, const nn::Overrider& overrider, const std::vector<int>& owners) {
  std::vector<ParamInfo>& params = draft.table.params;
  int64_t total = 0;
  int64_t trained = 0;
  int64_t frozen = 0;
  for (size_t i = 0; i < params.size(); ++i) {
    ParamInfo& param = params[i];
    total += param.size();
    if (param.is_state) continue;
    param.frozen = i < draft.frozen_params || param.learning.rate.base == 0;
    if (param.frozen) param.learning = {};
    (param.frozen ? frozen : trained) += param.size();
  }
  if (frozen > 0) {
    draft.net.notes.push_back(fmt::format("{} of {} parameters are trainable; the rest are frozen",
                                          with_commas(trained), with_commas(trained + frozen)));
  }
  if (total > kMaxParameters) {
    draft.diagnostics.error(
        {draft.net.source.layers.name},
        fmt::format("the network has {} parameters, past the limit of {}", total, kMaxParameters));
  }
  if (!draft.diagnostics.failed()) {
    overrider.choose_optimizers(owners);
  }
  draft.net.params = ParamLayout(std::move(params));
  draft.net.initializers = std::move(draft.table.initializers);
}

// Of several classifiers, the main one is weighted most and, among equals, comes last.
void choose_classifier(BuiltNetwork& net) {
  const Node* best = nullptr;
  for (size_t i = 0; i < net.nodes.size(); ++i) {
    const Node& node = net.nodes[i];
    if (net.facts[i].role != LayerFacts::Role::cost || !node.layer->classifies()) continue;
    if (best != nullptr && node.coefficient < best->coefficient) continue;
    best = &node;
    net.accuracy_cost = net.facts[i].score;
    net.probabilities_layer = net.facts[node.inputs.back()].name;
  }
}

}  // namespace

BuiltNetwork build_network(const NetworkSource& source, const NetworkOptions& options) {
  check_options(options);
  Draft draft{.net = {source, options}};
  draft.spec = parser::parse_network(source, draft.diagnostics);
  std::vector<parser::LayerSpec>& layers = draft.spec.layers;
  if (options.classes == 0 && !layers.empty() && layers.back().implied) layers.pop_back();

  nn::fit_costs_to_task(draft);
  const nn::Overrider overrider(draft);
  std::vector<int> owners;  // the layer of each parameter
  while (draft.net.nodes.size() < layers.size()) {
    add_layer(draft);
    owners.resize(draft.table.params.size(), static_cast<int>(draft.net.nodes.size()) - 1);
  }
  overrider.check();
  report_unused_defaults(draft);
  settle_params(draft, overrider, owners);
  if (!draft.diagnostics.failed()) report_idle_layers(draft);
  if (draft.diagnostics.failed()) throw InputError(draft.diagnostics.report());

  draft.net.warnings = draft.diagnostics.warnings();
  if (options.strict && !draft.net.warnings.empty()) {
    throw InputError(parser::join(draft.net.warnings, "\n") + "\n--strict makes warnings errors");
  }
  choose_classifier(draft.net);
  nn::choose_head(draft.net);
  nn::freeze_layers(draft.net);
  draft.net.spec = std::move(draft.spec);
  return std::move(draft.net);
}

}  // namespace fastnet
