#include "fastnet/net/overrides.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "fastnet/core/error.h"
#include "parser/text.h"

namespace fastnet::nn {
namespace {

using parser::lower;
using parser::Overrides;
using parser::quote;
using Kind = Method::Kind;

// What --optimizer makes the largest epsW, if the files were written for another kind.
double usual_learning_rate(const std::string& optimizer) {
  if (optimizer == "muon") return 0.02;
  if (optimizer == "adamw") return 0.001;
  if (optimizer == "lamb") return 0.005;
  return 0.05;
}

std::string family(const std::string& optimizer) {
  return optimizer == "nesterov" ? "sgd" : optimizer;
}

bool matches(const std::string& glob, const std::string& name) {
  return glob.empty() || glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

const parser::Entry* find_entry(parser::LayerSpec& layer, std::string_view key) {
  const parser::Entry* tuned = layer.params ? layer.params->find(key) : nullptr;
  return tuned != nullptr ? tuned : layer.definition.find(key);
}

bool is_matrix(const ParamInfo& param) {
  return !param.is_state && !param.learning.is_bias && param.rows > 1 && param.row.size() > 1;
}

// For each layer, whether a matrix lies both before it and after it.
std::vector<bool> find_hidden_layers(const Draft& draft, const std::vector<int>& owners) {
  const std::vector<parser::LayerSpec>& layers = draft.spec.layers;
  std::vector<int> matrices(layers.size());
  for (size_t p = 0; p < owners.size(); ++p) {
    if (is_matrix(draft.table.params[p])) ++matrices[owners[p]];
  }
  std::vector<bool> before(layers.size());
  std::vector<bool> after(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const int input : layers[i].inputs) {
      if (before[input] || matrices[input] > 0) before[i] = true;
    }
  }
  for (size_t i = layers.size(); i-- > 0;) {
    for (const int input : layers[i].inputs) {
      if (after[i] || matrices[i] > 0) after[input] = true;
    }
    before[i] = before[i] && after[i];
  }
  return before;
}

}  // namespace

Overrider::Overrider(Draft& draft) : draft_(draft) {
  const Overrides& overrides = draft.net.source.overrides;
  for (parser::LayerSpec& layer : draft.spec.layers) {
    const parser::Entry* entry = find_entry(layer, "optimizer");
    written_optimizers_.emplace_back(entry != nullptr ? parser::trim(entry->value) : "sgd");
    asks_for_muon_.push_back(written_optimizers_.back() == "muon" &&
                             (layer.definition.entries.contains("optimizer") ||
                              (layer.params && layer.params->entries.contains("optimizer"))));
  }
  if (!overrides.optimizer.empty()) {
    write({"--optimizer " + overrides.optimizer, "", "optimizer", overrides.optimizer});
  }
  for (const std::string& text : overrides.keys) {
    const size_t equals = text.find('=');
    const std::string name(parser::trim(std::string_view(text).substr(0, equals)));
    const size_t dot = name.rfind('.');
    const bool everywhere = dot == std::string::npos;
    if (equals == std::string::npos || name.empty() || dot == 0 || name.back() == '.') {
      throw InputError(fmt::format("--set {}: write KEY=VALUE or LAYER.KEY=VALUE", quote(text)));
    }
    assignments_.push_back({"--set " + text, everywhere ? "" : name.substr(0, dot),
                            everywhere ? name : name.substr(dot + 1), text.substr(equals + 1)});
    write(assignments_.back());
  }
}

// check() reports the keys that go unused, so to the layers they count as used.
void Overrider::write(const Assignment& assignment) {
  const std::string key = lower(assignment.key);
  const parser::Entry entry{assignment.key, assignment.value, {assignment.flag}, true};
  for (size_t i = 0; i < draft_.spec.layers.size(); ++i) {
    parser::LayerSpec& layer = draft_.spec.layers[i];
    if (!matches(assignment.layers, layer.name)) continue;
    if (parser::Entry* replaced = layer.definition.find(key)) replaced->used = true;
    layer.definition.entries[key] = entry;
    if (layer.params) layer.params->entries[key] = entry;
    if (key == "optimizer" && !assignment.layers.empty()) asks_for_muon_[i] = true;
  }
  if (!assignment.layers.empty()) return;
  for (const auto& defaults : draft_.spec.defaults) {
    if (!defaults->entries.contains(key)) continue;
    defaults->entries[key] = entry;
    variables_.push_back(key);
  }
}

void Overrider::check() const {
  for (const Assignment& assignment : assignments_) {
    const std::string key = lower(assignment.key);
    std::vector<std::string> names;
    std::vector<std::string> keys;
    for (const LayerFacts& layer : draft_.net.facts) {
      names.push_back(layer.name);
      if (!matches(assignment.layers, layer.name)) continue;
      keys.insert(keys.end(), layer.keys.begin(), layer.keys.end());
    }
    const bool taken =
        std::ranges::count(keys, key, lower) > 0 || std::ranges::count(variables_, key) > 0;
    std::string problem;
    if (key == "type" || key == "inputs") {
      problem = "a layer's type and inputs can be changed only in its file";
    } else if (keys.empty()) {
      problem = "no layer matches " + quote(assignment.layers) +
                parser::suggestion(assignment.layers, names);
    } else if (!taken && draft_.knows_all_keys) {
      problem =
          fmt::format("no {}layer takes the key {}{}", assignment.layers.empty() ? "" : "such ",
                      quote(assignment.key), parser::suggestion(assignment.key, keys));
    }
    if (!problem.empty()) draft_.diagnostics.error({assignment.flag}, problem);
  }
}

bool Overrider::assigns(const std::string& key, int layer) const {
  return std::ranges::any_of(assignments_, [&](const Assignment& assignment) {
    return lower(assignment.key) == lower(key) &&
           matches(assignment.layers, draft_.spec.layers[layer].name);
  });
}

bool Overrider::converts(int layer) const {
  const std::string& asked = draft_.net.source.overrides.optimizer;
  return !asked.empty() && family(asked) != family(written_optimizers_[layer]);
}

void Overrider::choose_optimizers(const std::vector<int>& owners) const {
  const std::vector<Unsuited> unsuited = choose_methods(owners);
  scale_rates(owners);
  give_adamw(unsuited, owners);
}

std::vector<Overrider::Unsuited> Overrider::choose_methods(const std::vector<int>& owners) const {
  // At Muon's rate, this shrinks the weights about as SGD with momentum does at its own.
  constexpr float kMuonDecayPerL2 = 20;
  constexpr float kUsualMomentum = 0.9F;
  std::vector<Unsuited> unsuited;
  const std::vector<bool> hidden = find_hidden_layers(draft_, owners);
  for (size_t p = 0; p < owners.size(); ++p) {
    const int layer = owners[p];
    ParamInfo& param = draft_.table.params[p];
    Learning& learning = param.learning;
    // A depthwise convolution's filters see different inputs, so they need not be orthogonal.
    const bool depthwise = param.dims.size() == 4 && param.row.channels == 1;
    const bool suits_muon =
        is_matrix(param) && (asks_for_muon_[layer] || (hidden[layer] && !depthwise));
    if (learning.method.kind == Kind::muon && !suits_muon) {
      unsuited.push_back({p, {Kind::adamw, learning.method.square_decay, learning.method.epsilon}});
      learning.method = {Kind::nesterov};
    }

    if (param.is_state || !converts(layer)) continue;
    if (learning.momentum == 0 && !assigns(learning.is_bias ? "momB" : "momW", layer)) {
      learning.momentum = kUsualMomentum;
    }
    if (learning.method.kind == Kind::muon && family(written_optimizers_[layer]) == "sgd" &&
        !assigns("wc", layer)) {
      learning.decay *= kMuonDecayPerL2;
    }
  }
  return unsuited;
}

// A learning rate that was written for another optimizer says little about what these tensors need
// beside Muon. AdamW's steps do not depend on the gradient's scale, so one ratio suits any network.
void Overrider::give_adamw(const std::vector<Unsuited>& unsuited,
                           const std::vector<int>& owners) const {
  constexpr double kShareOfMuonRate = 0.125;
  const ParamInfo* leader = leading_param(draft_.table.params);
  if (leader == nullptr || leader->learning.method.kind != Kind::muon) return;
  for (const auto& [p, adamw] : unsuited) {
    Learning& learning = draft_.table.params[p].learning;
    if (!converts(owners[p]) || learning.rate.base == 0 || learning.momentum >= 1 ||
        assigns(learning.is_bias ? "epsB" : "epsW", owners[p])) {
      continue;
    }
    learning.method = adamw;
    learning.rate.base = kShareOfMuonRate * leader->learning.rate.base;
  }
}

void Overrider::scale_rates(const std::vector<int>& owners) const {
  const Overrides& overrides = draft_.net.source.overrides;
  std::vector<ParamInfo>& params = draft_.table.params;
  const ParamInfo* leader = leading_param(params);
  if (leader == nullptr) return;
  const int layer = owners[leader - params.data()];
  const bool converted = converts(layer) && !assigns("epsW", layer);
  if (!overrides.learning_rate && !converted) return;
  const double wanted = overrides.learning_rate.value_or(usual_learning_rate(overrides.optimizer));
  const double largest = leader->learning.rate.base;
  for (size_t p = 0; p < params.size(); ++p) {
    Learning& learning = params[p].learning;
    if (!overrides.learning_rate && assigns(learning.is_bias ? "epsB" : "epsW", owners[p]))
      continue;
    learning.rate.base = learning.rate.base / largest * wanted;
  }
  if (overrides.learning_rate) return;
  draft_.net.notes.push_back(fmt::format(
      "--optimizer {}: the learning rate is {}; --lr sets another", overrides.optimizer, wanted));
}

const ParamInfo* leading_param(const std::vector<ParamInfo>& params) {
  const auto rank = [](const ParamInfo& param) {
    const Learning& learning = param.learning;
    return std::tuple(learning.rate.base > 0, learning.method.kind == Kind::muon, !learning.is_bias,
                      learning.rate.base);
  };
  const auto best = std::ranges::max_element(params, {}, rank);
  return best != params.end() && best->learning.rate.base > 0 ? &*best : nullptr;
}

}  // namespace fastnet::nn
