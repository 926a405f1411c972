#pragma once

#include <optional>
#include <string>

namespace fastnet {

struct SourceFile {
  std::string name;  // for messages
  std::string text;  // the bytes as they were saved, in any encoding that we read
};

struct NetworkSource {
  SourceFile layers;
  std::optional<SourceFile> params;  // the companion layer-params file
};

}  // namespace fastnet
