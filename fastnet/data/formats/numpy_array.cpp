#include "fastnet/data/formats/numpy_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "fastnet/core/bytes.h"

namespace fastnet::data {
namespace {

// The text between `open` and `close` that follows a key of the header, a Python dictionary.
std::string_view header_value(std::string_view header, const std::string& key, char open,
                              char close, const std::string& origin) {
  const size_t begin = header.find(open, header.find(':', header.find("'" + key + "'")));
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos) throw InputError(origin + ": its header has no " + key);
  return header.substr(begin + 1, end - begin - 1);
}

std::vector<int64_t> parse_dims(std::string_view text) {
  std::vector<int64_t> dims;
  const char* end = text.data() + text.size();
  for (size_t at = 0; (at = text.find_first_of("-0123456789", at)) != std::string_view::npos;) {
    // A number that does not parse stays negative, and is refused with the rest.
    std::from_chars(&text[at], end, dims.emplace_back(-1));
    at = text.find(',', at);
  }
  return dims;
}

double from_half(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : NAN;
  return bits >> 15 != 0 ? -size : size;
}

}  // namespace

NumpyArray::NumpyArray(std::string_view type, std::vector<int64_t> dims, bool column_major,
                       std::string_view bytes, const std::string& origin)
    : big_endian_(type.starts_with('>')),
      column_major_(column_major),
      dims_(std::move(dims)),
      bytes_(bytes) {
  constexpr std::array kTypes{"u1", "u2", "u4", "u8", "i1", "i2",
                              "i4", "i8", "b1", "f2", "f4", "f8"};
  if (type.size() != 3 || std::ranges::find(kTypes, type.substr(1)) == kTypes.end()) {
    throw InputError(
        fmt::format("{}: holds an array of type \"{}\"; save it as uint8, int64 or float32", origin,
                    type.substr(0, 16)));
  }
  kind_ = type[1];
  item_bytes_ = type[2] - '0';
  size_t wanted = item_bytes_;
  const auto multiply = [&](int64_t size) {
    return size >= 0 && !__builtin_mul_overflow(wanted, size, &wanted);
  };
  if (!std::ranges::all_of(dims_, multiply) || wanted != bytes.size()) {
    throw InputError(
        fmt::format("{}: has {} bytes of values, which do not fit the array's shape; "
                    "is it cut off?",
                    origin, bytes.size()));
  }
}

double NumpyArray::operator[](size_t index) const {
  const uint8_t* item = bytes() + index * item_bytes_;
  uint64_t bits = 0;
  for (size_t i = 0; i < item_bytes_; ++i)
    bits = bits << 8 | item[big_endian_ ? i : item_bytes_ - 1 - i];
  if (kind_ == 'u' || kind_ == 'b') return static_cast<double>(bits);
  if (kind_ == 'f' && item_bytes_ == 2) return from_half(bits);
  if (kind_ == 'f') {
    return item_bytes_ == 8 ? std::bit_cast<double>(bits)
                            : std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
  const size_t unused = 64 - 8 * item_bytes_;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

std::string npy_header(std::string_view type, const std::vector<int64_t>& dims) {
  std::string shape;
  for (const int64_t size : dims) shape += fmt::format("{},", size);
  const std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", type, shape);
  // Version 1.0, and 118 more bytes.
  return std::string("\x93NUMPY\1\0\x76\0", 10) + fmt::format("{:<117}\n", text);
}

NumpyArray parse_npy(std::string_view file, const std::string& origin) {
  if (!file.starts_with("\x93NUMPY")) {
    throw InputError(origin + ": is not a .npy file; write it with numpy.save");
  }
  ByteReader in(file.substr(6), origin);
  const auto version = in.get<std::array<uint8_t, 2>>();
  const std::string_view header =
      in.take(version[0] == 1 ? in.get<uint16_t>() : in.get<uint32_t>());
  // fortran_order is the header's only truth value.
  return {header_value(header, "descr", '\'', '\'', origin),
          parse_dims(header_value(header, "shape", '(', ')', origin)),
          header.find("True") != std::string_view::npos, in.rest(), origin};
}

}  // namespace fastnet::data
