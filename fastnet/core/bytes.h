#pragma once

// Plain values as little-endian bytes. A list or text is a 64-bit count and then its elements.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fastnet/core/error.h"

namespace fastnet {

static_assert(std::endian::native == std::endian::little);

class ByteWriter {
 public:
  template <class T>
  void put(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  template <class T>
  void put_list(const std::vector<T>& values) {
    put<uint64_t>(values.size());
    for (const T& value : values) put(value);
  }
  void put_text(std::string_view text) {
    put<uint64_t>(text.size());
    bytes_ += text;
  }
  void put_texts(const std::vector<std::string>& texts) {
    put<uint64_t>(texts.size());
    for (const std::string& text : texts) put_text(text);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Reading past the end throws an InputError that starts with `origin`.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, std::string origin)
      : rest_(bytes), origin_(std::move(origin)) {}

  std::string_view rest() const { return rest_; }
  const std::string& origin() const { return origin_; }

  std::string_view take(uint64_t count, size_t element_bytes = 1) {
    if (count > rest_.size() / element_bytes) throw InputError(origin_ + ": is cut off");
    const std::string_view taken = rest_.substr(0, count * element_bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T get() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  template <class T>
  std::vector<T> get_list() {
    const std::string_view bytes = take(get<uint64_t>(), sizeof(T));
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  std::string_view get_text() { return take(get<uint64_t>()); }
  std::vector<std::string> get_texts() {
    std::vector<std::string> texts;
    for (auto count = get<uint64_t>(); count > 0; --count) texts.emplace_back(get_text());
    return texts;
  }

 private:
  std::string_view rest_;
  std::string origin_;
};

}  // namespace fastnet
