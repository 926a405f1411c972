#pragma once

// The readers of open_data(). Each gives nothing if the folder is not in its format, and throws
// an InputError if it is but is bad. One that finds no test split leaves it empty.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/core/file.h"
#include "fastnet/data/data_set.h"

namespace fastnet::data {

struct Folder {
  std::string path;
  std::vector<DirectoryEntry> entries;

  static Folder list(const std::string& path) { return {path, list_directory(path)}; }
  std::string operator/(const std::string& name) const { return path + "/" + name; }
  bool has_file(const std::string& name) const { return is_file(*this / name); }
};

std::optional<DataSet> open_idx(const Folder& folder, const DataOptions& options);

}  // namespace fastnet::data
