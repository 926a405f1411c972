#pragma once

// A data set from NumPy arrays of images and of labels, wherever those are stored.

#include <memory>
#include <optional>
#include <string>

#include "fastnet/core/file.h"
#include "fastnet/data/data_set.h"
#include "fastnet/data/formats/numpy_array.h"

namespace fastnet::data {

struct StoredArray {
  std::string name;
  std::shared_ptr<const void> owner;  // keeps the array's bytes alive
  NumpyArray array;
  const MappedFile* file = nullptr;  // the owner, if others can rewrite it
};

struct ArraySplit {
  StoredArray images;
  StoredArray labels;
};

DataSet array_data(const ArraySplit& train, const std::optional<ArraySplit>& test,
                   const DataOptions& options);

}  // namespace fastnet::data
