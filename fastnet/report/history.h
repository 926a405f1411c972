#pragma once

// What a run has written about itself. It may still be writing.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fastnet::report {

using Figures = std::map<std::string, double>;  // each is finite

// One line of metrics.jsonl.
struct Reading {
  int64_t step = 0;
  Figures figures;
  // By rank: the lists named "worker_...", without that prefix, and "images_per_second".
  std::map<int64_t, Figures> workers;
};

// Gives nothing unless the line is a JSON object with a step.
std::optional<Reading> parse_reading(std::string_view line);

struct History {
  std::vector<Reading> readings;
  int64_t damaged_lines = 0;  // not counting a last one that is still being written
  std::string status;         // of outcome.json; empty if it has none
  std::string reason;         // why the run stopped or failed
};

// A missing file counts as an empty one.
History read_history(const std::string& run);

}  // namespace fastnet::report
