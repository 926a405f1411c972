#include "tests/support/paths.h"

#include <cstdlib>
#include <filesystem>

namespace fastnet::test {
namespace {

std::string from_environment(const char* variable, const std::string& fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string if_present(const std::string& folder) {
  return std::filesystem::is_directory(folder) ? folder : "";
}

}  // namespace

std::string bin_dir() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

std::string source_dir() { return from_environment("FASTNET_SOURCE_DIR", FASTNET_SOURCE_DIR); }

std::string corpus_dir() {
  return if_present(from_environment("FASTNET_CORPUS_DIR", source_dir() + "/../shared/cfg/corpus"));
}

std::string fashion_dir() {
  return if_present(from_environment("FASTNET_FASHION_DIR", "/usr/share/datasets/fashion-mnist"));
}

}  // namespace fastnet::test
