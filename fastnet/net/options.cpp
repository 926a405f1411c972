#include "fastnet/net/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fastnet/net/limits.h"
#include "fastnet/net/section_reader.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet {
namespace {

using parser::quote;

template <class T>
constexpr bool kIsNumber = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

template <class T>
std::optional<T> parse(const std::string& text, Range range) {
  if constexpr (std::is_same_v<T, std::string>) {
    return text;
  } else if constexpr (std::is_same_v<T, bool>) {
    return parser::parse_boolean(text);
  } else {
    if (std::is_integral_v<T> && !parser::parse_integer(text)) return std::nullopt;
    const std::optional<double> value = parser::parse_number(text);
    if (!value || *value < range.min || *value > range.max) return std::nullopt;
    if (std::abs(*value) > std::numeric_limits<T>::max()) return std::nullopt;
    return static_cast<T>(*value);
  }
}

template <class T>
std::string describe(Range range) {
  if (!kIsNumber<T>) return "true or false (or 1, yes, on; 0, no, off)";
  const char* const noun = std::is_integral_v<T> ? "a whole number" : "a number";
  if (std::isinf(range.min) && std::isinf(range.max)) return noun;
  if (std::isinf(range.max)) return fmt::format("{} of at least {}", noun, range.min);
  if (std::isinf(range.min)) return fmt::format("{} of at most {}", noun, range.max);
  return fmt::format("{} from {} to the limit of {}", noun, range.min, range.max);
}

// What a layer gets in place of a value that is wrong: safe to divide by, if the range allows.
template <class T>
T stand_in(Range range) {
  if constexpr (kIsNumber<T>) return static_cast<T>(std::clamp(1.0, range.min, range.max));
  return T{};
}

std::string continuation_hint(const std::string& text) {
  return text.find('\n') == std::string::npos ? "" : " (an indented line continues the one above)";
}

template <class T>
T convert(SectionReader& reader, std::string_view key, const std::string& text, Range range) {
  if (std::optional<T> value = parse<T>(text, range)) return *value;
  reader.reject(key, fmt::format("{} must be {}, not {}{}", key, describe<T>(range), quote(text),
                                 continuation_hint(text)));
  return stand_in<T>(range);
}

template <class T>
std::string spell(const std::vector<T>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const T& value : values) items.push_back(fmt::format("{}", value));
  return parser::join(items, ",");
}

}  // namespace

template <class T>
T Options::get(std::string_view key, T fallback, Range range) {
  const std::optional<std::string> text = reader_->read(key, tunable_);
  T value = text ? convert<T>(*reader_, key, *text, range) : std::move(fallback);
  if (!tunable_) reader_->settle(key, spell<T>({value}));
  return value;
}

template <class T>
T Options::require(std::string_view key, Range range) {
  if (!has(key)) reader_->missing(key);
  return get(key, stand_in<T>(range), range);
}

bool Options::has(std::string_view key) { return reader_->read(key, tunable_).has_value(); }

template <class T>
std::vector<T> Options::get_each(std::string_view key, T fallback, Range range) {
  const size_t count = context().inputs.size();
  std::vector<T> values(count, fallback);
  if (const std::optional<std::string> text = reader_->read(key, tunable_)) {
    std::vector<std::string> items = parser::split_list(*text);
    if (items.size() <= 1) items.assign(count, *text);
    if (items.size() != count) {
      reject(key, fmt::format("{} has {} values; give one, or one for each input, of which there "
                              "are {}",
                              key, items.size(), count));
    }
    for (size_t i = 0; i < std::min(count, items.size()); ++i) {
      values[i] = convert<T>(*reader_, key, items[i], range);
    }
  }
  if (!tunable_) reader_->settle(key, spell(values));
  return values;
}

template <class T>
std::vector<T> Options::require_each(std::string_view key, Range range) {
  if (!has(key)) reader_->missing(key);
  return get_each(key, stand_in<T>(range), range);
}

template <class T>
std::vector<T> Options::list(std::string_view key) {
  std::vector<T> values;
  for (const std::string& item : parser::split_list(reader_->read(key, tunable_).value_or(""))) {
    values.push_back(convert<T>(*reader_, key, item, {}));
  }
  if (!tunable_) reader_->settle(key, spell(values));
  return values;
}

int Options::choice(std::string_view key, const std::vector<std::string>& names, int fallback) {
  const std::string name = fallback < 0 ? require<std::string>(key) : get(key, names[fallback]);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  reject(key, fmt::format("{} must be one of {}, not {}{}{}", key, parser::join(names), quote(name),
                          continuation_hint(name), parser::suggestion(name, names)));
  return 0;
}

void Options::warn(std::string_view key, const std::string& problem) {
  reader_->warn(key, problem);
}

void Options::reject(std::string_view key, const std::string& problem) {
  reader_->reject(key, problem);
}

void Options::misfit(std::string_view key, const std::string& problem) {
  reader_->misfit(key, problem);
}

std::string Options::where(std::string_view key) const {
  return to_string(reader_->place_of(key)) + ": " + reader_->subject() + ": ";
}

Shape Options::checked_shape(int64_t channels, int64_t height, int64_t width) {
  const std::string sizes = fmt::format("{}x{}x{}", channels, height, width);
  if (std::min({channels, height, width}) < 1) {
    misfit("", "its output would be " + sizes + ", which is empty");
  } else if (channels > kMaxExampleElements / height / width) {
    misfit("", fmt::format("an output of {} is past the limit of {} elements for one example",
                           sizes, kMaxExampleElements));
  } else {
    return {static_cast<int>(channels), static_cast<int>(height), static_cast<int>(width)};
  }
  return {};
}

const LayerContext& Options::context() const { return reader_->context(); }

#define FASTNET_INSTANTIATE(T)                                            \
  template T Options::get(std::string_view, T, Range);                    \
  template T Options::require(std::string_view, Range);                   \
  template std::vector<T> Options::get_each(std::string_view, T, Range);  \
  template std::vector<T> Options::require_each(std::string_view, Range); \
  template std::vector<T> Options::list(std::string_view)
FASTNET_INSTANTIATE(int);
FASTNET_INSTANTIATE(float);
FASTNET_INSTANTIATE(double);
FASTNET_INSTANTIATE(bool);
FASTNET_INSTANTIATE(std::string);

}  // namespace fastnet
