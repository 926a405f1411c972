// Tables with a column of image files, and columns of targets.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "fastnet/data/formats/csv_columns.h"
#include "fastnet/data/formats/csv_targets.h"
#include "fastnet/data/formats/folder_index.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

namespace fs = std::filesystem;

// The split of a table, by its own name or else its folder's: "val.csv", "valid/_classes.csv".
std::string split_name(const std::string& table) {
  const fs::path path(table);
  return role_of(path.stem().string()) != SplitRole::none ? path.stem() : path.parent_path();
}

std::vector<std::string> tables_in(const Folder& folder) {
  std::vector<std::string> tables;
  const auto add = [&](const Folder& within, const std::string& prefix) {
    for (const auto& [name, is_folder] : within.entries) {
      const std::string lower = lower_case(name);
      if (!is_folder && (lower.ends_with(".csv") || lower.ends_with(".tsv")) &&
          lower.find("submission") == std::string::npos) {
        tables.push_back(prefix + name);
      }
    }
  };
  add(folder, "");
  for (const auto& [name, is_folder] : folder.entries) {
    if (is_folder && role_of(name) != SplitRole::none) add(Folder::list(folder / name), name + "/");
  }
  return tables;
}

class CsvReader {
 public:
  CsvReader(std::string root, const DataOptions& options)
      : root_(std::move(root)), options_(options) {}

  // Nothing if no column of the table names images.
  std::optional<CsvColumns> open(const std::string& table) {
    return find_columns(read_csv(root_ + "/" + table), finder_of(table),
                        role_of(split_name(table)));
  }

  void add_training_table(const std::string& table, const CsvColumns& columns) {
    const std::vector<size_t> targets = target_columns(columns, options_.target);
    for (const size_t column : targets) cells_.columns.push_back(columns.names[column]);
    cells_.separator = columns.table.separator;
    path_ = columns.table.path;
    index_.notes.push_back(
        fmt::format("{}: the column {} names the images, and the targets are in {}", path_,
                    parser::quote(columns.names[columns.image]), first_few(cells_.columns)));
    add_rows(table, columns, targets, "train");
  }

  void add_test_table(const std::string& table) {
    const std::optional<CsvColumns> columns = open(table);
    std::vector<size_t> targets;
    for (size_t i = 0; columns && i < cells_.columns.size(); ++i) {
      const size_t column =
          std::ranges::find(columns->names, cells_.columns[i]) - columns->names.begin();
      const auto filled = [&](const CsvRow& row) { return !row[column].empty(); };
      if (column < columns->names.size() && std::ranges::any_of(columns->table.rows, filled)) {
        targets.push_back(column);
      }
    }
    if (columns && targets.size() == cells_.columns.size()) {
      add_rows(table, *columns, targets, split_name(table));
    } else {
      index_.notes.push_back(fmt::format("{}/{} is left out: it has no {}", root_, table,
                                         columns ? "targets" : "column of image files"));
    }
  }

  DataSet finish() && {
    const EncodedTargets encoded = encode_targets(cells_, options_.task);
    const std::vector<std::string> others = test_splits();
    const int chosen = choose_test_split(others, path_, options_, index_.notes);
    const std::vector<float> train = take(encoded, "", index_.train);
    const std::vector<float> test =
        chosen < 0 ? std::vector<float>() : take(encoded, others[chosen], index_.test);
    index_.classes = encoded.names;
    note_unlisted_images();
    DataSet data = indexed_data("a CSV file", root_, std::move(index_), options_);
    data.index.clear();  // it has no targets, so each rank reads the table
    data.task = encoded.task;
    data.train.origin = path_;
    if (chosen >= 0)
      data.test.origin = fmt::format("the split {} of {}", parser::quote(others[chosen]), root_);
    if (data.task != nn::Task::multiclass) {
      set_targets(data.train, train);
      if (chosen >= 0) set_targets(data.test, test);
    }
    return data;
  }

 private:
  struct Item {
    std::string file;  // below the root
    std::string split;
  };

  ImageFinder& finder_of(const std::string& table) {
    const std::string folder = fs::path(root_ + "/" + table).parent_path();
    return finders_.try_emplace(folder, folder).first->second;
  }

  void add_rows(const std::string& table, const CsvColumns& columns,
                const std::vector<size_t>& targets, const std::string& own_split) {
    const std::string& path = columns.table.path;
    ImageFinder& finder = finder_of(table);
    std::string first_missing;
    size_t missing = 0;
    for (const CsvRow& row : columns.table.rows) {
      const std::string place = fmt::format("{}:{}", path, row.line);
      const std::string split =
          columns.split ? parser::join(words_of(row[*columns.split]), " ") : own_split;
      const std::string& cell = row[columns.image];
      const std::vector<std::string> files = finder.find(cell, role_of(split));
      if (files.size() > 1) {
        throw InputError(fmt::format("{}: {} could be any of {}; write the path in the table",
                                     place, parser::quote(cell), first_few(files)));
      }
      if (files.empty()) {
        if (missing++ == 0)
          first_missing = fmt::format("{}: there is no image {}", place, parser::quote(cell));
        continue;
      }
      const auto beyond =
          std::span(row.cells).subspan(std::min(row.cells.size(), columns.named_width));
      if (!std::ranges::all_of(beyond, &std::string::empty)) {
        throw InputError(
            place +
            ": has more cells than the header; put a cell that holds the separator in quotes");
      }
      items_.push_back({fs::path(table).parent_path() / files[0], split});
      auto& added = cells_.rows.emplace_back(TargetCells::Row{place});
      for (const size_t column : targets) added.cells.push_back(row[column]);
    }
    if (missing == 0) return;
    const std::string problem = fmt::format("{}; {} of the {} rows name no image", first_missing,
                                            missing, columns.table.rows.size());
    if (missing == columns.table.rows.size()) throw InputError(problem);
    index_.warnings.push_back(problem + ", and are left out");
  }

  // Warns of the rows that are in no split that we know.
  std::vector<std::string> test_splits() {
    std::set<std::string> names;
    std::vector<size_t> strays;
    for (size_t i = 0; i < items_.size(); ++i) {
      const SplitRole role = role_of(items_[i].split);
      if (role == SplitRole::none) strays.push_back(i);
      if (role == SplitRole::val || role == SplitRole::test) names.insert(items_[i].split);
    }
    if (!strays.empty()) {
      index_.warnings.push_back(fmt::format(
          "{}: the split {} is not train, val or test; {} such rows are left out",
          cells_.rows[strays[0]].place, parser::quote(items_[strays[0]].split), strays.size()));
    }
    return {names.begin(), names.end()};
  }

  void note_unlisted_images() {
    std::set<std::string> unlisted;
    for (const auto& [folder, finder] : finders_) {
      for (const std::string& path : finder.listed())
        unlisted.insert(fs::path(path).lexically_normal());
    }
    for (const Item& item : items_)
      unlisted.erase((fs::path(root_) / item.file).lexically_normal());
    if (unlisted.empty()) return;
    index_.notes.push_back(
        fmt::format("{} images such as {} are left out: no row gives their targets",
                    unlisted.size(), *unlisted.begin()));
  }

  // Lists one split's images, or for no name the training ones, and returns their target values.
  std::vector<float> take(const EncodedTargets& encoded, const std::string& split, FileList& list) {
    const size_t width = encoded.values.size() / items_.size();
    std::vector<float> values;
    std::vector<size_t> blank;
    for (size_t i = 0; i < items_.size(); ++i) {
      if (split.empty() ? role_of(items_[i].split) != SplitRole::train : items_[i].split != split)
        continue;
      if (encoded.labels[i] < 0) {
        blank.push_back(i);
        continue;
      }
      list.add(items_[i].file, encoded.labels[i]);
      const auto row = std::span(encoded.values).subspan(i * width, width);
      values.insert(values.end(), row.begin(), row.end());
    }
    if (list.labels.empty()) {
      throw InputError(fmt::format("{}: no row of the {} split has its targets", path_,
                                   split.empty() ? "training" : split));
    }
    if (!blank.empty()) {
      index_.warnings.push_back(fmt::format("{}: a target is missing; {} such rows are left out",
                                            cells_.rows[blank[0]].place, blank.size()));
    }
    return values;
  }

  std::string root_;
  const DataOptions& options_;
  std::string path_;  // of the training table
  std::map<std::string, ImageFinder> finders_;
  std::vector<Item> items_;
  TargetCells cells_;  // a row for each item
  FolderIndex index_;
};

bool is_test_table(const std::string& table) {
  const SplitRole role = role_of(split_name(table));
  return role == SplitRole::val || role == SplitRole::test;
}

DataSet read_tables(CsvReader reader, const std::string& train, const CsvColumns& columns,
                    const std::vector<std::string>& tables) {
  reader.add_training_table(train, columns);
  for (const std::string& table : tables) {
    if (!columns.split && !is_test_table(train) && is_test_table(table))
      reader.add_test_table(table);
  }
  return std::move(reader).finish();
}

}  // namespace

DataSet open_csv_file(const std::string& path, const DataOptions& options) {
  const std::string name = fs::path(path).filename();
  const Folder folder = Folder::list(parent_directory(path));
  CsvReader reader(folder.path, options);
  const std::optional<CsvColumns> columns = reader.open(name);
  if (!columns) {
    const std::vector<CsvRow> rows = read_csv(path).rows;
    throw InputError(fmt::format(
        "{}: no column names an image file in or below {}; {}", path, folder.path,
        rows.empty() ? "it is empty" : "its last row is " + first_few(rows.back().cells)));
  }
  const bool has_partners = role_of(split_name(name)) == SplitRole::train;
  return read_tables(std::move(reader), name, *columns,
                     has_partners ? tables_in(folder) : std::vector<std::string>());
}

std::optional<DataSet> open_csv(const Folder& folder, const DataOptions& options,
                                bool only_if_plain) {
  const std::vector<std::string> tables = tables_in(folder);
  CsvReader reader(folder.path, options);
  for (const SplitRole role :
       {SplitRole::train, SplitRole::none, SplitRole::val, SplitRole::test}) {
    std::vector<std::string> names;
    std::optional<CsvColumns> columns;
    for (const std::string& table : tables) {
      if (role_of(split_name(table)) != role) continue;
      if (std::optional<CsvColumns> opened = reader.open(table)) {
        names.push_back(table);
        columns = std::move(opened);
      }
    }
    if (!columns) continue;
    if (only_if_plain &&
        (names.size() > 1 || std::ranges::none_of(columns->names, is_usual_target_name)))
      return {};
    if (names.size() > 1) {
      throw InputError(fmt::format("{}: {} all list images; name one with --data", folder.path,
                                   first_few(names)));
    }
    return read_tables(std::move(reader), names[0], *columns, tables);
  }
  return {};
}

}  // namespace fastnet::data
