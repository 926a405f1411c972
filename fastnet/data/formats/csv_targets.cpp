#include "fastnet/data/formats/csv_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "fastnet/data/formats/split_names.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::data {
namespace {

using nn::Task;
using Row = TargetCells::Row;

std::optional<double> number_in(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  const std::optional<double> number = parser::parse_number(cell);
  return number && std::abs(*number) < 3e38 ? number : std::nullopt;
}

[[noreturn]] void refuse(const TargetCells& table, const Row& row, size_t column,
                         const char* cause) {
  throw InputError(fmt::format("{}: {} in the column {} {}", row.place,
                               parser::quote(row.cells[column]),
                               parser::quote(table.columns[column]), cause));
}

// "1,234" or "-12.500": the mark could part thousands as well as decimals.
bool looks_grouped(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

// Spreadsheets write decimal commas between semicolons, and points otherwise. The other mark is
// taken for decimals too, but only if the column leaves no doubt.
void check_decimal_mark(const TargetCells& table, size_t column) {
  const char usual = table.separator == ';' ? ',' : '.';
  const char other = usual == ',' ? '.' : ',';
  const Row* doubtful = nullptr;
  bool has_usual = false;
  bool has_whole = false;
  bool has_decimal = false;
  for (const Row& row : table.rows) {
    const std::string& cell = row.cells[column];
    if (!number_in(cell)) continue;
    if (cell.find(other) == std::string::npos) {
      (cell.find(usual) == std::string::npos ? has_whole : has_usual) = true;
    } else if (!looks_grouped(cell, other)) {
      has_decimal = true;
    } else if (doubtful == nullptr) {
      doubtful = &row;
    }
  }
  if (doubtful == nullptr || (!has_usual && (has_decimal || (other == '.' && !has_whole)))) return;
  refuse(table, *doubtful, column,
         "could have thousands or decimals; write the column without separators of thousands, or "
         "with other than three decimals");
}

// "a|b", "a;b", "a, b" and "['a', 'b']"; or else "a b".
std::set<std::string> split_labels(std::string_view cell, bool at_spaces) {
  std::set<std::string> labels;
  for (size_t start = 0, end = 0; start < cell.size(); start = end + 1) {
    end = std::min(cell.find_first_of(at_spaces ? " " : "|;,", start), cell.size());
    const std::string_view item = cell.substr(start, end - start);
    const size_t first = item.find_first_not_of(" []'\"");
    if (first != std::string_view::npos) {
      labels.emplace(item.substr(first, item.find_last_not_of(" []'\"") + 1 - first));
    }
  }
  return labels;
}

// What the one target column holds.
struct Survey {
  std::set<std::string> cells;
  std::set<double> numbers;
  const Row* first_text = nullptr;   // that is neither a number nor a missing one
  const Row* first_comma = nullptr;  // "1,5", which may be a number or two labels
  size_t texts = 0;
  bool spaced = true;  // any list in it has only spaces between its labels

  explicit Survey(const TargetCells& table) {
    for (const Row& row : table.rows) {
      const std::string& cell = row.cells[0];
      if (!cell.empty()) cells.insert(cell);
      if (cell.find_first_of("|;,[") != std::string::npos) spaced = false;
      if (const auto number = number_in(cell)) {
        numbers.insert(*number);
        if (first_comma == nullptr && cell.find(',') != std::string::npos) first_comma = &row;
      } else if (!is_missing_number(cell) && texts++ == 0) {
        first_text = &row;
      }
    }
  }

  bool whole() const {
    return std::ranges::all_of(numbers, [](double x) { return x == std::floor(x); });
  }

  // "golden retriever" is one class. "haze road" is two labels if those also stand alone, or if
  // they come in more combinations than there are words.
  bool holds_lists() const {
    std::set<std::string> labels;
    for (const std::string& cell : cells) {
      const std::set<std::string> parts = split_labels(cell, spaced);
      const auto stands_alone = [&](const std::string& part) { return cells.contains(part); };
      if (parts.size() > 1 && (cell.find_first_of("|;[") != std::string::npos ||
                               std::ranges::all_of(parts, stands_alone))) {
        return true;
      }
      labels.insert(parts.begin(), parts.end());
    }
    return labels.size() < cells.size();
  }
};

bool names_quantity(const std::string& name) {
  return has_word(name, {"age", "angle", "area", "count", "depth", "height", "length", "price",
                         "rating", "score", "size", "value", "weight", "width", "year"});
}

Task task_of_one_column(const TargetCells& table, const Survey& survey) {
  const std::string& name = table.columns[0];
  if (survey.first_comma != nullptr) {
    if (has_word(name, {"labels", "tags", "classes", "categories", "ids"})) return Task::multilabel;
    if (table.separator != ';' && !names_quantity(name)) {
      refuse(table, *survey.first_comma, 0,
             "could be a number or two labels; pass --task regression or --task multilabel");
    }
  }
  if (survey.numbers.empty() || survey.texts > 0) {
    // Numbers with units or separators of thousands are refused, rather than taken for classes.
    const auto has_digit = [](const std::string& cell) {
      return cell.find_first_of("0123456789") != std::string::npos || is_missing_number(cell);
    };
    const bool digits = std::ranges::all_of(survey.cells, has_digit);
    if (digits && names_quantity(name)) return Task::regression;
    if (!survey.whole() && (digits || 5 * survey.texts < table.rows.size()))
      return Task::regression;
    return survey.holds_lists() ? Task::multilabel : Task::multiclass;
  }
  if (!survey.whole()) return Task::regression;
  if (survey.numbers.size() <= 2 ||
      has_word(name, {"label", "labels", "class", "classes", "category", "id"})) {
    return Task::multiclass;
  }
  if (names_quantity(name)) return Task::regression;
  // Classes are numbered from 0 or 1 without gaps, and each has several images.
  const auto count = static_cast<double>(survey.numbers.size());
  const double least = *survey.numbers.begin();
  const bool dense = (least == 0 || least == 1) && *survey.numbers.rbegin() == least + count - 1;
  return dense && 2 * survey.numbers.size() <= table.rows.size() ? Task::multiclass
                                                                 : Task::regression;
}

// Whole numbers go by value, so that class 10 follows 9 and "3.0" is "3". Text goes bytewise.
std::map<std::string, int32_t> number_names(const std::set<std::string>& cells,
                                            std::vector<std::string>& names) {
  std::map<std::pair<double, std::string>, std::vector<std::string>> spellings;
  const bool numbered = std::ranges::all_of(cells, [&](const std::string& cell) {
    const std::optional<double> number = number_in(cell);
    return number && *number == std::floor(*number) && std::abs(*number) < 1e15;
  });
  for (const std::string& cell : cells) {
    const double number = numbered ? number_in(cell).value() : 0;
    spellings[{number, numbered ? std::to_string(std::llround(number)) : cell}].push_back(cell);
  }
  std::map<std::string, int32_t> labels;
  for (const auto& [key, spelt] : spellings) {
    for (const std::string& cell : spelt) labels[cell] = static_cast<int32_t>(names.size());
    names.push_back(key.second);
  }
  return labels;
}

void make_room(EncodedTargets& encoded, const TargetCells& table) {
  if (encoded.names.size() > kMaxTargetValues / table.rows.size()) {
    throw InputError(fmt::format("{}: {} rows of {} targets are past the limit of {} values",
                                 table.rows.back().place, table.rows.size(), encoded.names.size(),
                                 kMaxTargetValues));
  }
  encoded.labels.resize(table.rows.size());
  encoded.values.resize(table.rows.size() * encoded.names.size());
}

EncodedTargets encode_classes(const TargetCells& table, Survey survey) {
  if (survey.texts == 0 && !survey.numbers.empty()) std::erase_if(survey.cells, is_missing_number);
  EncodedTargets encoded{Task::multiclass};
  const auto labels = number_names(survey.cells, encoded.names);
  for (const Row& row : table.rows) {
    const auto found = labels.find(row.cells[0]);
    encoded.labels.push_back(found == labels.end() ? -1 : found->second);
  }
  return encoded;
}

EncodedTargets encode_lists(const TargetCells& table, const Survey& survey) {
  std::set<std::string> all;
  for (const std::string& cell : survey.cells) all.merge(split_labels(cell, survey.spaced));
  EncodedTargets encoded{Task::multilabel};
  const auto labels = number_names(all, encoded.names);
  if (all.empty()) refuse(table, table.rows[0], 0, "lists no label, nor does any other row");
  make_room(encoded, table);
  for (size_t i = 0; i < table.rows.size(); ++i) {
    for (const std::string& label : split_labels(table.rows[i].cells[0], survey.spaced)) {
      encoded.values[i * encoded.names.size() + labels.at(label)] = 1;
    }
  }
  return encoded;
}

// A target for each column. Labels may be flags or probabilities.
EncodedTargets encode_columns(const TargetCells& table, Task task) {
  EncodedTargets encoded{task, table.columns};
  make_room(encoded, table);
  for (size_t column = 0; column < table.columns.size(); ++column)
    check_decimal_mark(table, column);
  float* out = encoded.values.data();
  for (size_t i = 0; i < table.rows.size(); ++i) {
    const Row& row = table.rows[i];
    for (size_t column = 0; column < row.cells.size(); ++column, ++out) {
      const std::string& cell = row.cells[column];
      std::optional<double> value = number_in(cell);
      if (task != Task::regression && parse_flag(cell)) value = *parse_flag(cell) ? 1 : 0;
      if (!value && is_missing_number(cell)) {
        encoded.labels[i] = -1;
      } else if (!value) {
        refuse(table, row, column,
               "is not a number; write it plainly, as in 1234.5, or pass another --task");
      } else if (task != Task::regression && (*value < 0 || *value > 1)) {
        refuse(table, row, column,
               "is not from 0 to 1, as a label must be; for numbers, pass --task regression");
      }
      *out = static_cast<float>(value.value_or(0));
    }
  }
  return encoded;
}

// Takes rows that each have a single 1 for classes. Returns the first row that has not.
const Row* from_one_hot(const TargetCells& table, EncodedTargets& encoded) {
  const auto width = std::ssize(encoded.names);
  std::vector<int32_t> labels = encoded.labels;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0) continue;
    const auto row = std::span(encoded.values).subspan(i * width, width);
    if (std::ranges::count(row, 1) != 1 || std::ranges::count(row, 0) != width - 1)
      return &table.rows[i];
    labels[i] = static_cast<int32_t>(std::ranges::max_element(row) - row.begin());
  }
  encoded = {Task::multiclass, table.columns, std::move(labels)};
  return nullptr;
}

}  // namespace

bool is_missing_number(const std::string& cell) {
  static const std::set<std::string> kWords{"",     "na",   "n/a", "#n/a", "nan",
                                            "null", "none", "?",   "-"};
  return kWords.contains(parser::lower(cell));
}

std::optional<bool> parse_flag(const std::string& cell) {
  const std::string word = parser::lower(cell);
  const double number = number_in(cell).value_or(NAN);
  if (number == 1 || word == "true" || word == "yes") return true;
  if (number == 0 || number == -1 || word == "false" || word == "no") return false;
  return {};
}

EncodedTargets encode_targets(const TargetCells& table, std::optional<Task> task) {
  const bool flags = std::ranges::all_of(table.rows, [](const Row& row) {
    return std::ranges::all_of(row.cells, [](const std::string& cell) {
      return parse_flag(cell) || is_missing_number(cell);
    });
  });
  if (table.columns.size() > 1) {
    if (task ? task == Task::regression : !flags) return encode_columns(table, Task::regression);
    EncodedTargets encoded = encode_columns(table, Task::multilabel);
    if (task == Task::multilabel) return encoded;
    if (const Row* odd = from_one_hot(table, encoded); odd != nullptr && task) {
      throw InputError(odd->place +
                       ": has not exactly one 1 among its targets, so it has no one class");
    }
    return encoded;
  }
  const Survey survey(table);
  const Task chosen = task ? *task : task_of_one_column(table, survey);
  if (chosen == Task::multilabel && !flags) return encode_lists(table, survey);
  if (chosen != Task::multiclass) return encode_columns(table, chosen);
  if (!task && survey.cells.size() > std::max<size_t>(20, table.rows.size() * 2 / 3)) {
    refuse(table, survey.first_text != nullptr ? *survey.first_text : table.rows[0], 0,
           "would be a class, as would the cell of nearly every row; write numbers plainly, as in "
           "1234.5, or name another --target, or pass --task");
  }
  return encode_classes(table, survey);
}

}  // namespace fastnet::data
