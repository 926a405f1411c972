#pragma once

// A data set decoded once into one file. docs/data.md describes the format.

#include <functional>
#include <optional>
#include <string>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

struct PackOptions {
  std::optional<Shape> input;  // what a network sees by default; unset keeps the data set's own
  std::optional<Shape> size;   // of the stored images; unset means packed_size()'s choice
  int threads = 0;
  std::optional<int64_t> max_damaged;
  std::function<void(const std::string&)> warn;  // told of each damaged image, which is left out
  std::function<void(size_t done, size_t total)> progress;
};

// The options' size or else input; the images' own if that is fixed and small; or 3x256x256.
Shape packed_size(const DataSet& data, const PackOptions& options);

// Writes aside and renames. Refuses to replace a file that is not a packed one.
void write_packed(const DataSet& data, const std::string& path, const PackOptions& options = {});

// Maps the file. Each image is checked against its checksum the first time that it is read.
DataSet open_packed(const std::string& path);

}  // namespace fastnet::data
