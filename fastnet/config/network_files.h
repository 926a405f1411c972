#pragma once

#include <string>
#include <vector>

#include "fastnet/core/log.h"
#include "fastnet/net/network.h"

namespace fastnet {

// A network as the user names it.
struct NetworkFiles {
  std::string path;
  std::string layer_params;
  std::vector<std::string> plugins;
  bool strict = false;  // warnings are errors
  parser::Overrides overrides;
};

inline void log_remarks(const Network& network) {
  for (const std::string& warning : network.warnings()) log::warn("{}", warning);
  for (const std::string& note : network.notes()) log::info("{}", note);
}

}  // namespace fastnet
