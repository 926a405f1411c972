#pragma once

// Which columns of a table name the images, their targets and their splits.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/data/formats/csv_table.h"
#include "fastnet/data/formats/image_finder.h"

namespace fastnet::data {

struct CsvColumns {
  CsvTable table;                  // without its title and its header
  std::vector<std::string> names;  // "1", "2", ... if it has no header
  size_t named_width = SIZE_MAX;   // of the header
  size_t image = 0;
  std::optional<size_t> split;  // says "train", "val" or "test" in each row
};

// Nothing if no column names image files.
std::optional<CsvColumns> find_columns(CsvTable table, ImageFinder& finder, SplitRole role);

bool is_usual_target_name(const std::string& name);

// The columns that `--target` names, or without it the ones that can only be meant. Throws an
// InputError that lists the columns otherwise.
std::vector<size_t> target_columns(const CsvColumns& columns, const std::string& wanted);

}  // namespace fastnet::data
