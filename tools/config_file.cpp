#include "tools/config_file.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "fastnet/core/error.h"
#include "parser/text.h"

namespace fastnet::tools {
namespace {

constexpr size_t kMaxConfigBytes = 1
                                   << 20;  // of the file, and of its values with aliases spelt out
constexpr size_t kMaxKeys = 1000;

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxConfigBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    throw InputError(fmt::format("{}: cannot read the --config file: {}", path,
                                 std::generic_category().message(errno)));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxConfigBytes) {
    throw InputError(
        fmt::format("{}: a --config file may have at most {} bytes", path, kMaxConfigBytes));
  }
  return parser::join(parser::decode_lines(text), "\n");
}

// As a shell would on the command line.
std::string with_home(const std::string& value) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (value == "~" || value.starts_with("~/")) ? home + value.substr(1)
                                                                      : value;
}

YAML::Node parse(const std::string& path) {
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(read_text(path))) {
      if (!document.IsNull()) documents.push_back(document);  // a closing `---` starts an empty one
    }
    if (documents.size() > 1) {
      throw InputError(path + ": holds several YAML documents; remove the `---` between them");
    }
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: bad YAML: {}", path, error.mark.line + 1, error.msg));
  }
}

ConfigEntry read_entry(const std::string& path, const YAML::Node& key, const YAML::Node& value,
                       size_t& bytes) {
  ConfigEntry entry{.key = key.Scalar(), .place = fmt::format("{}:{}", path, key.Mark().line + 1)};
  entry.key.erase(0, entry.key.find_first_not_of('-'));
  std::ranges::replace(entry.key, '_', '-');
  const auto add = [&](const YAML::Node& item) {
    if (!item.IsScalar()) {
      throw InputError(
          fmt::format("{}: \"{}\" needs a value or a list of values", entry.place, entry.key));
    }
    bytes += item.Scalar().size() + 1;
    if (bytes > kMaxConfigBytes) {
      throw InputError(fmt::format("{}: aliases make the values longer than the limit of {} bytes",
                                   entry.place, kMaxConfigBytes));
    }
    entry.values.push_back(with_home(item.Scalar()));
  };
  if (value.IsSequence()) {
    for (const YAML::Node& item : value) add(item);
  } else {
    add(value);
  }
  return entry;
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) {
  const YAML::Node root = parse(path);
  if (!root.IsMap() && !root.IsNull()) {
    throw InputError(path + ":1: expected one flag on each line, such as `epochs: 8`");
  }
  if (root.size() > kMaxKeys) {
    throw InputError(
        fmt::format("{}: has {} keys, past the limit of {}", path, root.size(), kMaxKeys));
  }
  std::vector<ConfigEntry> entries;
  size_t bytes = 0;
  for (const auto& pair : root) {
    ConfigEntry entry = read_entry(path, pair.first, pair.second, bytes);
    if (std::ranges::count(entries, entry.key, &ConfigEntry::key) > 0) {
      throw InputError(fmt::format("{}: \"{}\" is set twice; remove one", entry.place, entry.key));
    }
    if (!entry.values.empty()) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace fastnet::tools
