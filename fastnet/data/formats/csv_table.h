#pragma once

// A table of text, as spreadsheets and data frames write it.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fastnet::data {

inline constexpr uint64_t kMaxCsvBytes = uint64_t{1} << 29;
inline constexpr size_t kMaxCsvCells = size_t{1} << 25;

struct CsvRow {
  int64_t line = 0;                // where it ends, from 1
  std::vector<std::string> cells;  // trimmed

  const std::string& operator[](size_t column) const;  // empty past the end
};

struct CsvTable {
  std::string path;
  char separator = ',';
  std::vector<CsvRow> rows;  // without the empty ones; a header is among them
};

// Takes the encodings and line endings that a .cfg file may have. The separator is a comma, a
// semicolon, a tab or a bar, or else a space. Throws an InputError that gives the line.
CsvTable parse_csv(std::string_view bytes, const std::string& path);
CsvTable read_csv(const std::string& path);

}  // namespace fastnet::data
