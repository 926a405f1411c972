#pragma once

#include <string>
#include <vector>

namespace fastnet::tools {

struct ConfigEntry {
  std::string key;  // a flag's name, without its leading dashes
  std::vector<std::string> values;
  std::string place;  // "run.yaml:3"
};

// Reads a --config file: a YAML map from flags to values, or to lists of values.
std::vector<ConfigEntry> read_config_file(const std::string& path);

}  // namespace fastnet::tools
