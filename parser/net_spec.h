#pragma once

#include <optional>
#include <string>
#include <vector>

#include "parser/dialect.h"
#include "parser/sections.h"

namespace fastnet::parser {

struct LayerSpec {
  static constexpr int kUnknown = -1;  // an input that was reported as wrong

  std::string name;         // unique
  std::string type;         // empty if it was reported as wrong
  std::vector<int> inputs;  // earlier layers
  Section definition;
  std::optional<Section> params;  // its section of the layer-params file
  bool implied = false;           // an image or a cost that the file leaves out

  bool is_data() const { return type == "data"; }
  bool is_cost() const { return type == "cost" || type.starts_with("cost."); }
};

// A network's layers and their wiring. What the other keys mean is up to each layer.
struct NetSpec {
  Dialect dialect = Dialect::fastnet;
  std::vector<LayerSpec> layers;
  std::vector<std::shared_ptr<Section>> defaults;  // one for each file
  bool has_params_file = false;
};

// Reports mistakes and carries on, so the result may be incomplete.
NetSpec parse_network(const NetworkSource& source, Diagnostics& diagnostics);

// The file with its blocks expanded and without its comments. It describes the same network.
std::string expanded_text(const SourceFile& source, Diagnostics& diagnostics,
                          const Overrides& overrides = {});

}  // namespace fastnet::parser
