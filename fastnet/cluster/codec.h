#pragma once

// Message bodies to bytes and back. A body is plain bytes, a string, a vector of plain elements, or
// a struct for which `fields()` ties the members together.

#include <concepts>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fastnet/core/bytes.h"

namespace fastnet::cluster {

// Lets one `fields()` serve both reading and writing.
template <class T, class Body>
concept Is = std::same_as<std::remove_const_t<T>, Body>;

// Makes `fields()` in this namespace reachable for bodies of other namespaces.
struct Codec {};

template <class T>
void write_field(ByteWriter& out, const T& value) {
  if constexpr (requires { fields(Codec{}, value); }) {
    std::apply([&out](const auto&... each) { (write_field(out, each), ...); },
               fields(Codec{}, value));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    if (!std::is_empty_v<T>) out.put(value);
  } else {
    out.put_text({reinterpret_cast<const char*>(value.data()), value.size() * sizeof(value[0])});
  }
}

template <class T>
void read_field(ByteReader& in, T& value) {
  if constexpr (requires { fields(Codec{}, value); }) {
    std::apply([&in](auto&... each) { (read_field(in, each), ...); }, fields(Codec{}, value));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    if (!std::is_empty_v<T>) value = in.get<T>();
  } else {
    const std::string_view bytes = in.get_text();
    value.resize(bytes.size() / sizeof(value[0]));
    bytes.copy(reinterpret_cast<char*>(value.data()), value.size() * sizeof(value[0]));
  }
}

template <class T>
std::string encode(const T& value) {
  ByteWriter out;
  write_field(out, value);
  return out.bytes();
}

// A string alone is its own bytes.
inline std::string encode(const std::string& value) { return value; }

}  // namespace fastnet::cluster
