#include "fastnet/data/formats/csv_columns.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

#include "fastnet/data/formats/csv_targets.h"
#include "fastnet/data/formats/folder_index.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::data {
namespace {

constexpr size_t kSampledRows = 50;
constexpr size_t kMaxColumns = 1 << 16;

std::string plain(const std::string& name) { return parser::join(words_of(name), "_"); }

bool is_usual_image_name(const std::string& name) {
  return has_word(name,
                  {"image", "img", "file", "filename", "fname", "path", "filepath", "id", "name"});
}

// Labels and row numbers may name files too: 0 is 0.jpg. Those are fewer, or lack an extension.
std::optional<size_t> image_column(std::span<const CsvRow> rows, size_t width, ImageFinder& finder,
                                   SplitRole role) {
  for (const bool by_path : {true, false}) {
    std::optional<size_t> best;
    std::tuple<bool, size_t, bool, bool> best_fit{};
    for (size_t column = 0; column < width; ++column) {
      std::set<std::string> found;
      for (const CsvRow& row : rows) {
        const std::string& cell = row[column];
        if (by_path ? finder.find_by_path(cell).has_value() : !finder.find(cell, role).empty()) {
          found.insert(cell);
        }
      }
      const std::string& top = rows[0][column];
      const std::tuple fit{std::ranges::any_of(found, has_image_extension), found.size(),
                           is_usual_image_name(top), !top.empty()};
      if (found.empty() || fit <= best_fit) continue;
      best = column;
      best_fit = fit;
    }
    if (best) return best;
  }
  return {};
}

// Of the rows above the first image, the header is the fullest. Those above it are a title.
void take_header(CsvColumns& columns, size_t width, ImageFinder& finder, SplitRole role) {
  std::vector<CsvRow>& rows = columns.table.rows;
  // A table of paths may lie in a home folder, which must not be searched for its header.
  const bool has_paths = std::ranges::any_of(
      std::span(rows).first(std::min(rows.size(), kSampledRows)),
      [&](const CsvRow& row) { return finder.find_by_path(row[columns.image]).has_value(); });
  const auto first_image = std::ranges::find_if(rows, [&](const CsvRow& row) {
    const std::string& cell = row[columns.image];
    return has_image_extension(cell) ||
           (has_paths ? finder.find_by_path(cell).has_value() : !finder.find(cell, role).empty());
  });
  const auto header =
      std::ranges::max_element(rows.begin(), first_image, {}, [&](const CsvRow& row) {
        return std::pair(std::ssize(row.cells) - std::ranges::count(row.cells, ""),
                         is_usual_image_name(row[columns.image]));
      });
  const bool has_header =
      header != first_image && header->cells.size() >= std::min<size_t>(width, 2);
  for (size_t column = 0; column < width; ++column) {
    columns.names.push_back(has_header ? (*header)[column] : std::to_string(column + 1));
  }
  if (has_header) columns.named_width = header->cells.size();
  rows.erase(rows.begin(), has_header ? header + 1 : first_image);
}

std::optional<size_t> split_column(const CsvColumns& columns) {
  for (size_t column = 0; column < columns.names.size(); ++column) {
    if (!has_word(columns.names[column],
                  {"split", "set", "subset", "partition", "usage", "phase", "dataset"})) {
      continue;
    }
    const auto trains = [&](const CsvRow& row) { return role_of(row[column]) == SplitRole::train; };
    if (std::ranges::any_of(columns.table.rows, trains)) return column;
  }
  return {};
}

std::vector<size_t> named_columns(const CsvColumns& columns, const std::string& wanted) {
  const std::vector<std::string>& names = columns.names;
  std::vector<size_t> chosen;
  const auto take = [&](auto fits) {
    const size_t before = chosen.size();
    for (size_t column = 0; column < names.size(); ++column) {
      if (column != columns.image && fits(names[column])) chosen.push_back(column);
    }
    return chosen.size() > before;
  };
  if (take([&](const std::string& name) { return name == wanted; })) return chosen;
  for (const std::string& item : parser::split_list(wanted)) {
    if (take([&](const std::string& name) { return name == item; }) ||
        take([&](const std::string& name) {
          return !name.empty() && fnmatch(item.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
        })) {
      continue;
    }
    throw InputError(fmt::format("{}: has no column {} of targets; its columns are {}{}",
                                 columns.table.path, parser::quote(item), first_few(names, 20),
                                 parser::suggestion(item, names)));
  }
  if (std::set(chosen.begin(), chosen.end()).size() < chosen.size() || chosen.empty()) {
    throw InputError(fmt::format("--target {}: name each column once", wanted));
  }
  return chosen;
}

}  // namespace

bool is_usual_target_name(const std::string& name) {
  static const std::set<std::string> kNames{
      "label",    "labels",   "class",      "classes",   "class_name", "classname",
      "class_id", "category", "categories", "target",    "targets",    "tags",
      "y",        "species",  "breed",      "diagnosis", "dx"};
  return kNames.contains(plain(name));
}

std::optional<CsvColumns> find_columns(CsvTable table, ImageFinder& finder, SplitRole role) {
  const auto sample = std::span(table.rows).first(std::min(table.rows.size(), kSampledRows));
  size_t width = 0;
  for (const CsvRow& row : sample) width = std::max(width, row.cells.size());
  if (width > kMaxColumns) {
    throw InputError(
        fmt::format("{}: has more than the limit of {} columns", table.path, kMaxColumns));
  }
  const std::optional<size_t> image = image_column(sample, width, finder, role);
  if (!image) return {};
  CsvColumns columns{.table = std::move(table), .image = *image};
  take_header(columns, width, finder, role);
  columns.split = split_column(columns);
  return columns;
}

std::vector<size_t> target_columns(const CsvColumns& columns, const std::string& wanted) {
  if (!wanted.empty()) return named_columns(columns, wanted);
  std::vector<size_t> others;
  std::vector<size_t> usual;
  for (size_t column = 0; column < columns.names.size(); ++column) {
    const std::string& name = columns.names[column];
    // pandas writes its row numbers under no name, and calls that "Unnamed: 0" on reading it back.
    const bool is_index = name.empty() || name.starts_with("Unnamed:") || plain(name) == "id" ||
                          plain(name) == "index";
    const bool is_empty = std::ranges::all_of(
        columns.table.rows, [&](const CsvRow& row) { return row[column].empty(); });
    if (column == columns.image || column == columns.split || is_index || is_empty) continue;
    others.push_back(column);
    if (is_usual_target_name(name)) usual.push_back(column);
  }
  const auto all_flags = [&](size_t column) {
    return std::ranges::all_of(columns.table.rows, [&](const CsvRow& row) {
      return is_missing_number(row[column]) || parse_flag(row[column]).has_value();
    });
  };
  if (usual.size() == 1) return usual;
  if (others.size() == 1 || (!others.empty() && std::ranges::all_of(others, all_flags)))
    return others;
  throw InputError(fmt::format(
      "{}: {}; its columns are {}", columns.table.path,
      others.empty() ? "has no column of labels" : "name the columns to learn with --target",
      first_few(columns.names, 20)));
}

}  // namespace fastnet::data
