#pragma once

// A zip archive of .npy files, as numpy.savez writes it.

#include <cstdint>
#include <string>
#include <vector>

namespace fastnet::data {

// Of the file, and of each array. NumPy writes larger sizes as Zip64, which minizip 1.1 misreads.
inline constexpr uint64_t kMaxNpzBytes = (uint64_t{1} << 31) - 1;
inline constexpr size_t kMaxNpzArrays = 1024;

std::vector<std::string> list_npz(const std::string& path);  // "x_train.npy", ...
std::string read_npz(const std::string& path, const std::string& name);

}  // namespace fastnet::data
