#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fastnet {

struct SourceFile {
  std::string name;  // for messages
  std::string text;  // the bytes as they were saved, in any encoding that we read
};

namespace parser {

// What the command line changes in a network's files.
struct Overrides {
  std::vector<std::string> keys;  // --set: KEY=VALUE or LAYER.KEY=VALUE; the last one wins
  std::string optimizer;
  std::optional<double> learning_rate;
};

}  // namespace parser

struct NetworkSource {
  SourceFile layers;
  std::optional<SourceFile> params;  // the companion layer-params file
  parser::Overrides overrides;
};

}  // namespace fastnet
