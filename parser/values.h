#pragma once

// The forms that a value can take. Each reader gives nothing unless the whole text fits.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fastnet::parser {

std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);  // decimal and finite
std::optional<bool> parse_boolean(std::string_view text);

// Splits at each separator outside brackets, and trims the items. Empty text has none.
std::vector<std::string> split_list(std::string_view text, char separator = ',');

// `name`, `name[arguments]` or `name(arguments)`
struct Call {
  std::string name;
  std::vector<std::string> arguments;
};
std::optional<Call> parse_call(std::string_view text, char separator);

}  // namespace fastnet::parser
