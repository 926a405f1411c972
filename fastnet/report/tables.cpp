#include "fastnet/report/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "fastnet/report/html.h"

namespace fastnet::report {
namespace {

std::string text_of(const checkpoint::Record::Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "";
        } else if constexpr (std::is_same_v<T, double>) {
          return fmt::format("{:.6g}", held);
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return fmt::format("{}", held);
        } else {
          return fmt::format("{}", fmt::join(held, " "));
        }
      },
      value);
}

}  // namespace

std::string draw_table(const std::vector<std::vector<std::string>>& rows) {
  std::string html = R"(<div class="scroll"><table class="facts">)";
  for (size_t row = 0; row < rows.size(); ++row) {
    html += "<tr>";
    for (size_t column = 0; column < rows[row].size(); ++column) {
      html += fmt::format("<{0}>{1}</{0}>", row == 0 || column == 0 ? "th" : "td",
                          escape_html(rows[row][column]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string draw_records(const std::vector<std::string>& names,
                         const std::vector<checkpoint::Record>& records) {
  std::vector<std::vector<std::string>> rows{{""}};
  for (const auto& [key, value] : records.at(0).fields()) rows[0].push_back(key);
  for (size_t i = 0; i < records.size(); ++i) {
    rows.push_back({names[i]});
    for (const auto& [key, value] : records[i].fields()) rows.back().push_back(text_of(value));
  }
  return draw_table(rows);
}

std::string compare_settings(const std::vector<std::string>& runs,
                             const std::vector<checkpoint::Record>& settings) {
  std::map<std::string, std::vector<std::string>> values;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const auto& [key, value] : settings[run].fields()) {
      values.try_emplace(key, runs.size()).first->second[run] = text_of(value);
    }
  }
  std::vector<std::vector<std::string>> rows{runs};
  rows[0].insert(rows[0].begin(), "setting");
  for (auto& [key, row] : values) {
    if (runs.size() > 1 && std::ranges::count(row, row[0]) == std::ssize(row)) continue;
    row.insert(row.begin(), key);
    rows.push_back(std::move(row));
  }
  return rows.size() > 1 ? draw_table(rows) : "<p>There are none.</p>\n";
}

}  // namespace fastnet::report
