#include "fastnet/checkpoint/record.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"

namespace fastnet::checkpoint {

Record& Record::set(const std::string& key, Value value) {
  const auto field = std::ranges::find(fields_, key, &Field::first);
  if (field == fields_.end()) {
    fields_.emplace_back(key, std::move(value));
  } else {
    field->second = std::move(value);
  }
  return *this;
}

const Record::Value* Record::find(const std::string& key) const {
  const auto field = std::ranges::find(fields_, key, &Field::first);
  return field == fields_.end() ? nullptr : &field->second;
}

bool Record::has(const std::string& key) const {
  const Value* value = find(key);
  return value != nullptr && !std::holds_alternative<std::monostate>(*value);
}

template <class T>
T Record::get(const std::string& key, const char* expected) const {
  const Value* value = find(key);
  if (const T* typed = std::get_if<T>(value)) return *typed;
  if constexpr (requires(T list) { list.emplace_back(); }) {
    // An empty list that was read from a file has no type.
    const auto* integers = std::get_if<std::vector<int64_t>>(value);
    if (integers != nullptr && integers->empty()) return {};
  }
  throw InputError(fmt::format("{}: \"{}\" {} {}", origin_, key,
                               value == nullptr ? "is missing; it must be" : "is not", expected));
}

bool Record::boolean(const std::string& key) const { return get<bool>(key, "true or false"); }

int64_t Record::integer(const std::string& key) const {
  return get<int64_t>(key, "a whole number");
}

double Record::real(const std::string& key) const {
  if (const auto* whole = std::get_if<int64_t>(find(key))) return static_cast<double>(*whole);
  return get<double>(key, "a number");
}

std::string Record::text(const std::string& key) const { return get<std::string>(key, "text"); }

std::vector<int64_t> Record::integers(const std::string& key) const {
  return get<std::vector<int64_t>>(key, "a list of whole numbers");
}

std::vector<double> Record::reals(const std::string& key) const {
  return get<std::vector<double>>(key, "a list of numbers");
}

std::vector<std::string> Record::texts(const std::string& key) const {
  return get<std::vector<std::string>>(key, "a list of texts");
}

}  // namespace fastnet::checkpoint
