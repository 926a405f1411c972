#include "fastnet/report/confusion.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fastnet/net/drawing.h"
#include "fastnet/report/html.h"

namespace fastnet::report {
namespace {

constexpr size_t kMostClasses = 24;

std::string cell(int64_t count, int64_t total, bool right) {
  if (count == 0) return "<td></td>";
  // The root makes small shares visible, and errors are what the reader looks for.
  const double shade = std::sqrt(static_cast<double>(count) / static_cast<double>(total));
  return fmt::format(R"(<td class="{}" style="--shade:{:.2f}">{}</td>)", right ? "right" : "wrong",
                     shade, count);
}

}  // namespace

std::vector<int> Confusion::shown_classes() const {
  std::vector<std::pair<int64_t, std::pair<int, int>>> errors;  // the most frequent first
  for (const auto& [pair, count] : counts_) {
    if (pair.first != pair.second) errors.emplace_back(-count, pair);
  }
  std::ranges::sort(errors);
  std::set<int> shown;
  const auto show = [&](int label) {
    if (label < std::ssize(classes_) && shown.size() < kMostClasses) shown.insert(label);
  };
  for (const auto& [count, pair] : errors) {
    show(pair.first);
    show(pair.second);
  }
  for (int label = 0; label < std::ssize(classes_); ++label) show(label);
  return {shown.begin(), shown.end()};
}

std::string Confusion::row(int actual, const std::vector<int>& shown, bool with_others) const {
  std::map<int, int64_t> counts;
  int64_t total = 0;
  for (auto at = counts_.lower_bound({actual, 0}); at != counts_.lower_bound({actual + 1, 0});
       ++at) {
    counts[at->first.second] = at->second;
    total += at->second;
  }
  std::string html = fmt::format(R"(<tr><th title="{0}">{0}</th>)", escape_html(classes_[actual]));
  int64_t others = total;
  for (const int predicted : shown) {
    html += cell(counts[predicted], total, predicted == actual);
    others -= counts[predicted];
  }
  if (with_others) html += cell(others, total, false);
  if (total == 0) return html + "<td></td></tr>\n";
  const double recall = static_cast<double>(counts[actual]) / static_cast<double>(total);
  return html + fmt::format("<td>{:.1f}%</td></tr>\n", 100 * recall);
}

std::string Confusion::html() const {
  const std::vector<int> shown = shown_classes();
  int64_t total = 0;
  int64_t right = 0;
  bool with_others = false;
  for (const auto& [pair, count] : counts_) {
    total += count;
    if (pair.first == pair.second) right += count;
    if (!std::ranges::binary_search(shown, pair.second)) with_others = true;
  }
  std::string html = fmt::format(
      "<p>{} of {} test images are right. A row is the true class, and a column the predicted one.",
      with_commas(right), with_commas(total));
  if (shown.size() < classes_.size()) {
    html += fmt::format(" These are the {} most confused of {} classes.", shown.size(),
                        classes_.size());
  }
  const bool brief =
      std::ranges::all_of(shown, [this](int label) { return classes_[label].size() <= 4; });
  html += fmt::format(R"(</p><div class="scroll"><table class="confusion"><thead{}><tr><td></td>)",
                      brief ? "" : " class=\"upright\"");
  for (const int label : shown) {
    html += fmt::format(R"(<th title="{0}"><span>{0}</span></th>)", escape_html(classes_[label]));
  }
  if (with_others) html += "<th><span><em>others</em></span></th>";
  html += "<th><span><em>recall</em></span></th></tr></thead>\n";
  for (const int label : shown) html += row(label, shown, with_others);
  return html + "</table></div>\n";
}

}  // namespace fastnet::report
