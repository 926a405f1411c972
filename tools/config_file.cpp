#include "tools/config_file.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "fastnet/core/error.h"

namespace fastnet::tools {
namespace {

constexpr size_t kMaxBytes = 1 << 20;

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    throw InputError(fmt::format("{}: cannot read the --config file: {}", path,
                                 std::generic_category().message(errno)));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxBytes) {
    throw InputError(fmt::format("{}: a --config file may have at most {} bytes", path, kMaxBytes));
  }
  return text;
}

YAML::Node parse(const std::string& path) {
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(read_text(path));
    if (documents.size() > 1) {
      throw InputError(path + ": holds several YAML documents; remove the `---` between them");
    }
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: bad YAML: {}", path, error.mark.line + 1, error.msg));
  }
}

ConfigEntry read_entry(const std::string& path, const YAML::Node& key, const YAML::Node& value) {
  ConfigEntry entry{.key = key.Scalar(), .place = fmt::format("{}:{}", path, key.Mark().line + 1)};
  entry.key.erase(0, entry.key.find_first_not_of('-'));
  std::ranges::replace(entry.key, '_', '-');
  const auto add = [&entry](const YAML::Node& item) {
    if (!item.IsScalar()) {
      throw InputError(
          fmt::format("{}: \"{}\" needs a value or a list of values", entry.place, entry.key));
    }
    entry.values.push_back(item.Scalar());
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
  std::vector<ConfigEntry> entries;
  for (const auto& pair : root) {
    ConfigEntry entry = read_entry(path, pair.first, pair.second);
    if (std::ranges::count(entries, entry.key, &ConfigEntry::key) > 0) {
      throw InputError(fmt::format("{}: \"{}\" is set twice; remove one", entry.place, entry.key));
    }
    if (!entry.values.empty()) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace fastnet::tools
