#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "fastnet/data/data_set.h"

namespace fastnet::data {
namespace {

constexpr int kMaxRangeNumber = 10'000'000;

std::string_view trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace

Range parse_range(const std::string& text, const std::string& flag) {
  const auto fail = [&] {
    throw InputError(
        fmt::format("{} {}: expected a range such as 3, 1-5 or \"[1, 5, 9]\", of "
                    "different numbers from 0 to {}",
                    flag, text, kMaxRangeNumber));
  };
  const auto number = [&](std::string_view digits) {
    digits = trim(digits);
    int value = -1;
    const char* end = digits.data() + digits.size();
    const bool whole = std::from_chars(digits.data(), end, value).ptr == end;
    if (!whole || value < 0 || value > kMaxRangeNumber) fail();
    return value;
  };

  std::string_view rest = trim(text);
  Range range;
  if (const size_t dash = rest.find('-'); dash != std::string_view::npos) {
    const int last = number(rest.substr(dash + 1));
    for (int i = number(rest.substr(0, dash)); i <= last; ++i) range.push_back(i);
    if (range.empty()) fail();
    return range;
  }
  if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
  for (size_t begin = 0; begin <= rest.size();) {
    const size_t end = std::min(rest.find(',', begin), rest.size());
    const int value = number(rest.substr(begin, end - begin));
    if (std::ranges::find(range, value) != range.end()) fail();
    range.push_back(value);
    begin = end + 1;
  }
  return range;
}

}  // namespace fastnet::data
