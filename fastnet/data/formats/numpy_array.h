#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fastnet::data {

// A NumPy array of plain numbers, as a .npy file or a pickle holds it. It does not own its bytes.
class NumpyArray {
 public:
  // `type` is as NumPy spells it: "|u1", "<f4", ">i8". Throws an InputError, which starts with
  // `origin`, for any other kind of type, or if the bytes do not fit the dimensions.
  NumpyArray(std::string_view type, std::vector<int64_t> dims, bool column_major,
             std::string_view bytes, const std::string& origin);

  const std::vector<int64_t>& dims() const { return dims_; }
  size_t size() const { return bytes_.size() / item_bytes_; }
  bool column_major() const { return column_major_; }
  bool holds_bytes() const { return kind_ == 'u' && item_bytes_ == 1; }
  bool holds_floats() const { return kind_ == 'f'; }
  const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(bytes_.data()); }

  double operator[](size_t index) const;  // in the order that they are stored

 private:
  char kind_ = 'u';
  size_t item_bytes_ = 1;
  bool big_endian_ = false;
  bool column_major_;
  std::vector<int64_t> dims_;
  std::string_view bytes_;
};

// What goes before an array's values in a .npy file. Its length is always the same.
std::string npy_header(std::string_view type, const std::vector<int64_t>& dims);
NumpyArray parse_npy(std::string_view file, const std::string& origin);

}  // namespace fastnet::data
