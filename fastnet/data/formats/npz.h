#pragma once

// A zip archive of .npy files, as numpy.savez writes it.

#include <cstdint>
#include <string>
#include <vector>

namespace fastnet::data {

inline constexpr uint64_t kMaxNpzArrayBytes = uint64_t{16} << 30;
inline constexpr size_t kMaxNpzArrays = 1024;

std::vector<std::string> list_npz(const std::string& path);  // "x_train.npy", ...
std::string read_npz(const std::string& path, const std::string& name);

}  // namespace fastnet::data
