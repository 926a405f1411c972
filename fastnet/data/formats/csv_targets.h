#pragma once

// From the cells of a table's target columns to classes, labels or numbers.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/core/targets.h"

namespace fastnet::data {

inline constexpr size_t kMaxTargetValues = size_t{1} << 30;

struct TargetCells {
  std::vector<std::string> columns;  // their names
  char separator = ',';
  struct Row {
    std::string place;  // "labels.csv:7"
    std::vector<std::string> cells;
  };
  std::vector<Row> rows;
};

struct EncodedTargets {
  nn::Task task = nn::Task::multiclass;
  std::vector<std::string> names;  // of the classes, labels or numbers
  std::vector<int32_t> labels;     // by row: its class, or 0 in other tasks; -1 if a cell is empty
  std::vector<float> values;       // a row of names.size() for each row, in other tasks
};

bool is_missing_number(const std::string& cell);  // empty, "NaN", "n/a" and the like

// 1 or 0, true or false, yes or no. -1 is no, as CelebA has it.
std::optional<bool> parse_flag(const std::string& cell);

// Finds the task by looking, unless it is given. Throws an InputError that gives the line.
EncodedTargets encode_targets(const TargetCells& table, std::optional<nn::Task> task);

}  // namespace fastnet::data
