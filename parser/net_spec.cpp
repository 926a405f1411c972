#include "parser/net_spec.h"

#include <algorithm>
#include <set>

#include "parser/blocks.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::parser {
namespace {

const Entry* find_any(SectionFile& file, std::initializer_list<std::string_view> keys) {
  for (Section& section : file.sections) {
    for (const std::string_view key : keys) {
      if (const Entry* entry = section.find(key)) return entry;
    }
  }
  return nullptr;
}

Dialect detect_dialect(const SourceFile& source, Diagnostics& diagnostics) {
  // The syntax depends on the dialect, so this first reading reports nothing.
  Diagnostics unreported;
  SectionFile file = read_sections(source, Syntax::flat, unreported);
  const Entry* const own_key = find_any(file, {"numFilter", "poolSize", "outputSize"});
  if (own_key == nullptr && find_any(file, {"inputs"}) != nullptr) {
    const bool second = find_any(file, {"gpu", "sumWidth"}) != nullptr;
    return second ? Dialect::cuda_convnet2 : Dialect::cuda_convnet;
  }
  const Entry* const filters = find_any(file, {"filters"});
  const Entry* const num_filter = find_any(file, {"numFilter"});
  if (filters != nullptr && num_filter != nullptr) {
    diagnostics.error(filters->place, "filters is cuda-convnet's key, but line " +
                                          std::to_string(num_filter->place.line) +
                                          " has fastnet's numFilter; keep to one dialect");
  } else if (const Entry* foreign = find_any(file, {"filters", "outputs", "sizeX"})) {
    const std::string why = own_key == nullptr ? "no section has inputs" : "it has " + own_key->key;
    diagnostics.warn(foreign->place, foreign->key +
                                         " is cuda-convnet's key, but the file is read in "
                                         "fastnet's dialect because " +
                                         why);
  }
  return Dialect::fastnet;
}

class Connections {
 public:
  Connections(NetSpec& spec, const std::vector<Section>& sections, Diagnostics& diagnostics)
      : spec_(spec), diagnostics_(diagnostics) {
    for (const Section& section : sections) taken_.insert(section.name);
  }

  void add(Section section) {
    LayerSpec layer{.name = section.name};
    layer.definition = std::move(section);
    if (positions_.contains(layer.name)) layer.name = unused_name(layer.name);
    layer.type = read_type(layer);
    if (!layer.is_data()) layer.inputs = read_inputs(layer);
    push(std::move(layer));
  }

  void imply_cost() {
    const std::vector<LayerSpec>& layers = spec_.layers;
    if (layers.back().type != "softmax" || std::ranges::any_of(layers, &LayerSpec::is_cost)) return;
    LayerSpec cost =
        implied("logprob", "cost.logreg", "coeff", "1", layers.back().definition.place);
    cost.inputs = {previous_};
    push(std::move(cost));
  }

 private:
  int push(LayerSpec layer) {
    const auto position = static_cast<int>(spec_.layers.size());
    if (!layer.is_data()) previous_ = position;
    if (!layer.implied) {
      positions_[layer.name] = position;
      names_.push_back(layer.name);
    }
    spec_.layers.push_back(std::move(layer));
    return position;
  }

  std::string unused_name(const std::string& stem) {
    std::string name = stem;
    int& copy = copies_.emplace(stem, 1).first->second;
    while (!taken_.insert(name).second) name = stem + "#" + std::to_string(++copy);
    return name;
  }

  LayerSpec implied(const std::string& stem, std::string type, const std::string& key,
                    const std::string& value, const Place& place) {
    LayerSpec layer{.name = unused_name(stem), .type = std::move(type), .implied = true};
    layer.definition = {.name = layer.name, .place = place};
    layer.definition.entries[lower(key)] = {key, value, place};
    return layer;
  }

  void error(const LayerSpec& layer, const Place& place, const std::string& problem) {
    diagnostics_.error(place, "layer " + quote(layer.name) + " " + problem);
  }

  std::string read_type(LayerSpec& layer) {
    Entry* const entry = layer.definition.find("type");
    const auto type = entry != nullptr ? layer.definition.use(*entry, diagnostics_) : "";
    if (type == "") error(layer, layer.definition.place, "needs a type, such as type=conv");
    return type.value_or("");
  }

  // What a layer reads unless it says otherwise.
  int chained_input(const LayerSpec& layer) {
    const Place& place = layer.definition.place;
    if (previous_ == LayerSpec::kUnknown)
      return push(implied("data", "data", "dataIdx", "0", place));
    return output_of(previous_, layer, place);
  }

  int output_of(int position, const LayerSpec& reader, const Place& place) {
    const LayerSpec& source = spec_.layers[position];
    if (!source.is_cost()) return position;
    error(reader, place, "reads " + quote(source.name) + ", but a cost has no output to read");
    return LayerSpec::kUnknown;
  }

  int named_input(const std::string& name, const LayerSpec& layer, const Place& place) {
    const auto found = positions_.find(name);
    if (found != positions_.end()) return output_of(found->second, layer, place);
    if (diagnostics_.full()) return LayerSpec::kUnknown;
    error(layer, place,
          "reads " + quote(name) +
              (taken_.contains(name) ? ", which must come before it in the file"
                                     : ", but no layer has that name" + suggestion(name, names_)));
    return LayerSpec::kUnknown;
  }

  std::vector<int> read_inputs(LayerSpec& layer) {
    Entry* const entry = layer.definition.find("inputs");
    if (entry == nullptr) return {chained_input(layer)};
    const auto text = layer.definition.use(*entry, diagnostics_);
    if (!text) return {LayerSpec::kUnknown};
    if (spec_.dialect == Dialect::fastnet) return chain_despite(*entry, *text, layer);
    std::vector<int> inputs;
    for (const std::string& name : split_list(*text)) {
      inputs.push_back(named_input(name, layer, entry->place));
    }
    if (!inputs.empty()) return inputs;
    error(layer, entry->place, "has an empty list of inputs; name an earlier layer");
    return {LayerSpec::kUnknown};
  }

  std::vector<int> chain_despite(const Entry& entry, const std::string& text,
                                 const LayerSpec& layer) {
    const int input = chained_input(layer);
    if (input != LayerSpec::kUnknown && spec_.layers[input].name != text) {
      diagnostics_.warn(entry.place, "layer " + quote(layer.name) + " reads " +
                                         quote(spec_.layers[input].name) +
                                         ": in fastnet's dialect layers form a chain, and inputs "
                                         "has no effect");
    }
    return {input};
  }

  NetSpec& spec_;
  Diagnostics& diagnostics_;
  std::set<std::string> taken_;  // every name, later layers' too
  std::map<std::string, int> copies_;
  std::map<std::string, int> positions_;  // of the layers so far
  std::vector<std::string> names_;
  int previous_ = LayerSpec::kUnknown;  // the latest layer that is not data
};

// Blocks read the variables of [DEFAULT] as they expand, so --set must have changed those by then.
void override_defaults(Section& defaults, const Overrides& overrides) {
  for (const std::string& text : overrides.keys) {
    const size_t equals = text.find('=');
    Entry* const entry = defaults.find(trim(std::string_view(text).substr(0, equals)));
    if (entry == nullptr || equals == std::string::npos) continue;
    *entry = {entry->key, text.substr(equals + 1), {"--set " + text}, true};
  }
}

SectionFile read_layers(const SourceFile& source, Dialect dialect, const Overrides& overrides,
                        Diagnostics& diagnostics) {
  const Syntax syntax = dialect == Dialect::fastnet ? Syntax::flat : Syntax::config_parser;
  SectionFile file = read_sections(source, syntax, diagnostics);
  override_defaults(*file.defaults, overrides);
  expand_blocks(file, diagnostics);
  return file;
}

// What a params file's [DEFAULT] says to the layers that the file has no section for. Other keys,
// such as `dropout`, stop at the file's own sections, as they did in cuda-convnet.
std::shared_ptr<Section> learning_defaults(Section& defaults) {
  auto learning = std::make_shared<Section>();
  Diagnostics unreported;  // a value may be made of keys that only a section has
  for (const char* key : {"epsw", "epsb", "momw", "momb", "wc", "warmup"}) {
    Entry* const entry = defaults.find(key);
    const auto value = entry != nullptr ? defaults.use(*entry, unreported) : std::nullopt;
    if (value) learning->entries[key] = {entry->key, escape(*value), entry->place};
  }
  return learning;
}

void attach_params(const SourceFile& source, NetSpec& spec, Diagnostics& diagnostics) {
  SectionFile file = read_sections(source, Syntax::config_parser, diagnostics);
  if (!file.readable) return spec.layers.clear();
  std::map<std::string, LayerSpec*> layers;
  for (LayerSpec& layer : spec.layers) layers[layer.name] = &layer;
  for (Section& section : file.sections) {
    const auto found = layers.find(section.name);
    if (found != layers.end()) {
      found->second->params = std::move(section);
    } else {
      diagnostics.warn(section.place, "section " + quote(section.name) + " matches no layer");
    }
  }
  const std::shared_ptr<Section> learning = learning_defaults(*file.defaults);
  for (LayerSpec& layer : spec.layers) {
    if (layer.params || learning->entries.empty()) continue;
    layer.params = {.name = layer.name, .place = layer.definition.place, .defaults = learning};
  }
  spec.defaults.push_back(file.defaults);
  spec.has_params_file = true;
}

}  // namespace

NetSpec parse_network(const NetworkSource& source, Diagnostics& diagnostics) {
  NetSpec spec{.dialect = detect_dialect(source.layers, diagnostics)};
  SectionFile file = read_layers(source.layers, spec.dialect, source.overrides, diagnostics);
  if (!file.readable) return spec;
  if (file.sections.empty()) {
    diagnostics.error({source.layers.name}, "there are no layers; each starts with a line [name]");
    return spec;
  }
  Connections wiring(spec, file.sections, diagnostics);
  for (Section& section : file.sections) wiring.add(std::move(section));
  wiring.imply_cost();
  spec.defaults.push_back(file.defaults);
  if (source.params) attach_params(*source.params, spec, diagnostics);
  return spec;
}

std::string expanded_text(const SourceFile& source, Diagnostics& diagnostics,
                          const Overrides& overrides) {
  const Dialect dialect = detect_dialect(source, diagnostics);
  return write_sections(read_layers(source, dialect, overrides, diagnostics));
}

}  // namespace fastnet::parser
