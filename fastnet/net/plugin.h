#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fastnet {

struct Plugin {
  std::string path;
  uint64_t fingerprint = 0;  // of the file's bytes, for ranks to compare
  std::vector<std::string> layer_types;
};

// Adds a library's layer types to the registry, for the rest of the process's life. This runs the
// library's code, so pass only a path that the user gave. Loading one again changes nothing.
// Throws an InputError if it is missing, is no plug-in, or was built for another API version.
Plugin load_plugin(const std::string& path);

// Loads them all, and returns their fingerprints in ascending order.
std::vector<uint64_t> load_plugins(const std::vector<std::string>& paths);

}  // namespace fastnet
