#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fastnet/data/formats/split_names.h"

namespace fastnet::data {

// Finds the image that a cell of a table names: by its path, or by its name, with or without the
// extension, anywhere below the table's folder.
class ImageFinder {
 public:
  explicit ImageFinder(std::string folder) : folder_(std::move(folder)) {}

  // Relative to the folder, unless the cell is an absolute path. Several, if they fit equally well:
  // one in the folder of the row's split fits better than others, and a mask fits worse.
  std::vector<std::string> find(std::string cell, SplitRole role);
  // Only those that the cell spells out whole. It lists no folder.
  std::optional<std::string> find_by_path(std::string cell) const;
  // The images in and below the folder, if a search has needed them.
  std::vector<std::string> listed() const;

 private:
  void list();

  std::string folder_;
  std::optional<std::unordered_multimap<std::string, std::string>> by_stem_;
};

}  // namespace fastnet::data
