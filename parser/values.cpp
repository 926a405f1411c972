#include "parser/values.h"

#include <charconv>
#include <cmath>

#include "parser/text.h"

namespace fastnet::parser {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole<int64_t>(text); }

std::optional<double> parse_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower(text);
  if (word == "1" || word == "yes" || word == "true" || word == "on") return true;
  if (word == "0" || word == "no" || word == "false" || word == "off") return false;
  return std::nullopt;
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> items;
  if (trim(text).empty()) return items;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '[' || text[i] == '(') ++depth;
    if ((text[i] == ']' || text[i] == ')') && depth > 0) --depth;
    if (text[i] != separator || depth > 0) continue;
    items.emplace_back(trim(text.substr(start, i - start)));
    start = i + 1;
  }
  items.emplace_back(trim(text.substr(start)));
  return items;
}

std::optional<Call> parse_call(std::string_view text, char separator) {
  const size_t open = text.find_first_of("[(");
  if (open == std::string_view::npos) return Call{.name = std::string(text)};
  if (!text.ends_with(text[open] == '[' ? ']' : ')')) return std::nullopt;
  return Call{.name = std::string(trim(text.substr(0, open))),
              .arguments = split_list(text.substr(open + 1, text.size() - open - 2), separator)};
}

}  // namespace fastnet::parser
