#pragma once

// What steers the mocks. See README.md.

#include <cstdlib>
#include <filesystem>
#include <string>

namespace fastnet::mock {

inline std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : otherwise;
}

inline int rank() { return std::stoi(setting("OMPI_COMM_WORLD_RANK", "0")); }
inline unsigned seed() { return 1000 * std::stoi(setting("MOCK_SEED", "0")) + rank(); }

// One that all ranks see.
inline std::string shared_file(const std::string& name) {
  return std::filesystem::temp_directory_path() / ("mock-" + name);
}

// Never destroyed, since a thread may still be blocked in a mock when its process ends.
template <class T>
T& the() {
  static T* const kInstance = new T;
  return *kInstance;
}

}  // namespace fastnet::mock
