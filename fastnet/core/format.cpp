#include "fastnet/core/format.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

#include "fastnet/core/error.h"

namespace fastnet {
namespace {

template <class Number>
bool parse_number(std::string_view text, Number& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end && std::isfinite(static_cast<double>(value));
}

template <class Number>
void read_number(const std::string& place, const std::string& text, Number& value) {
  if (parse_number(text, value)) return;
  throw InputError(fmt::format("{}: \"{}\" is not a {}number, or is too large", place, text,
                               std::is_integral_v<Number> ? "whole " : ""));
}

}  // namespace

std::string to_text(const std::string& value) { return value; }
std::string to_text(bool value) { return value ? "true" : "false"; }
std::string to_text(int value) { return std::to_string(value); }
std::string to_text(int64_t value) { return std::to_string(value); }
std::string to_text(double value) { return fmt::format("{}", value); }

void from_text(const std::string& /*place*/, const std::string& text, std::string& value) {
  value = text;
}

void from_text(const std::string& place, const std::string& text, bool& value) {
  if (text != "true" && text != "false") {
    throw InputError(fmt::format("{}: \"{}\" is neither true nor false", place, text));
  }
  value = text == "true";
}

void from_text(const std::string& place, const std::string& text, int& value) {
  read_number(place, text, value);
}

void from_text(const std::string& place, const std::string& text, int64_t& value) {
  read_number(place, text, value);
}

void from_text(const std::string& place, const std::string& text, double& value) {
  read_number(place, text, value);
}

Shape parse_shape(const std::string& text) {
  const std::string_view view = text;
  const size_t first = view.find('x');
  const size_t last = view.rfind('x');
  Shape shape;
  if (first == last || !parse_number(view.substr(0, first), shape.channels) ||
      !parse_number(view.substr(first + 1, last - first - 1), shape.height) ||
      !parse_number(view.substr(last + 1), shape.width) || shape.channels < 1 || shape.height < 1 ||
      shape.width < 1) {
    throw InputError(
        fmt::format("\"{}\" is not a size; write channels x height x width, as in 3x32x32", text));
  }
  return shape;
}

std::string human_bytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.4g} {}", std::round(bytes * 100) / 100, kUnits[unit]);
}

std::string human_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace fastnet
