#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fastnet::data {

// An array of bytes in the format of MNIST.
struct IdxArray {
  std::vector<uint32_t> dims;
  std::vector<uint8_t> values;
};

inline constexpr uint64_t kMaxIdxBytes = uint64_t{16} << 30;

// Whether it is gzipped is told by its content.
IdxArray read_idx(const std::string& path);

}  // namespace fastnet::data
