#include "fastnet/data/formats/csv_table.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

// Owns libcsv's state. Its callbacks must not throw, so the limit is checked between lines.
class Splitter {
 public:
  explicit Splitter(char separator) {
    csv_init(&parser_, CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, size_t{1} << 16);
  }
  ~Splitter() { csv_free(&parser_); }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;

  void add(const std::string& line) {
    ++row_.line;
    for (const std::string_view part : {std::string_view(line), std::string_view("\n")}) {
      csv_parse(&parser_, part.data(), part.size(), end_cell, end_row, this);
    }
  }

  bool full() const { return cells_ > kMaxCsvCells; }
  bool within_quotes() const { return parser_.quoted != 0; }
  std::vector<CsvRow>& rows() { return rows_; }

 private:
  static void end_cell(void* text, size_t size, void* self) {
    auto& splitter = *static_cast<Splitter*>(self);
    ++splitter.cells_;
    if (splitter.full()) return;
    splitter.row_.cells.emplace_back(parser::trim({static_cast<const char*>(text), size}));
  }

  static void end_row(int /*character*/, void* self) {
    auto& splitter = *static_cast<Splitter*>(self);
    std::vector<std::string>& cells = splitter.row_.cells;
    if (!std::ranges::all_of(cells, &std::string::empty)) splitter.rows_.push_back(splitter.row_);
    cells.clear();
  }

  csv_parser parser_{};
  CsvRow row_;
  std::vector<CsvRow> rows_;
  size_t cells_ = 0;
};

// The one that gives the most rows of one width. A comma is the likeliest to be text, so it comes
// last among equals.
char find_separator(std::span<const std::string> lines) {
  constexpr size_t kEnough = 100;
  if (lines[0].size() == 5 && lines[0].starts_with("sep=")) return lines[0][4];  // Excel's hint
  char best = ' ';
  size_t most = 0;
  for (const char separator : {'\t', ';', ',', '|'}) {
    Splitter splitter(separator);
    for (const std::string& line : lines.first(std::min(lines.size(), kEnough))) splitter.add(line);
    std::map<size_t, size_t> widths;
    for (const CsvRow& row : splitter.rows()) {
      if (row.cells.size() < 2 || ++widths[row.cells.size()] <= most) continue;
      most = widths[row.cells.size()];
      best = separator;
    }
  }
  return best;
}

}  // namespace

const std::string& CsvRow::operator[](size_t column) const {
  static const std::string kNothing;
  return column < cells.size() ? cells[column] : kNothing;
}

CsvTable parse_csv(std::string_view bytes, const std::string& path) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw InputError(path +
                     ": is a spreadsheet or an archive; save the sheet as CSV, or unpack it");
  }
  if (std::ranges::count_if(bytes, [](char c) { return c == '\n' || c == '\r'; }) >
      static_cast<int64_t>(kMaxCsvCells)) {
    throw InputError(
        fmt::format("{}: has more than the limit of {} line breaks", path, kMaxCsvCells));
  }
  const std::vector<std::string> lines = parser::decode_lines(bytes);
  CsvTable table{path, find_separator(lines)};
  Splitter splitter(table.separator);
  size_t closed = 0;  // the lines up to the latest that ends outside quotes
  for (size_t i = 0; i < lines.size(); ++i) {
    splitter.add(i == 0 && lines[i].starts_with("sep=") ? "" : lines[i]);
    if (!splitter.within_quotes()) closed = i + 1;
    if (splitter.full()) {
      throw InputError(
          fmt::format("{}:{}: goes past the limit of {} cells", path, i + 1, kMaxCsvCells));
    }
  }
  if (closed < lines.size()) {
    throw InputError(fmt::format("{}:{}: a quotation mark is never closed", path, closed + 1));
  }
  table.rows = std::move(splitter.rows());
  return table;
}

CsvTable read_csv(const std::string& path) {
  return parse_csv(read_file(path, kMaxCsvBytes), path);
}

}  // namespace fastnet::data
