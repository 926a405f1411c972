#pragma once

// The readers of open_data(). Each gives nothing if the folder is not in its format, and throws
// an InputError if it is but is bad. One that finds no test split leaves it empty.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/core/file.h"
#include "fastnet/data/data_set.h"

namespace fastnet::data {

struct Folder {
  std::string path;
  std::vector<DirectoryEntry> entries;

  static Folder list(const std::string& path) { return {path, list_directory(path)}; }
  std::string operator/(const std::string& name) const { return path + "/" + name; }
  bool has_file(const std::string& name) const { return is_file(*this / name); }
};

std::optional<DataSet> open_idx(const Folder& folder, const DataOptions& options);
std::optional<DataSet> open_cifar(const Folder& folder, const DataOptions& options);
std::optional<DataSet> open_npy(const Folder& folder, const DataOptions& options);
std::optional<DataSet> open_imagenet(const Folder& folder, const DataOptions& options);
std::optional<DataSet> open_class_folders(const Folder& folder, const DataOptions& options);
// .npz files, and .npy files with other names than open_npy() looks for.
std::optional<DataSet> open_other_arrays(const Folder& folder, const DataOptions& options);
// With `only_if_plain`, it takes a table only if a column is named as labels usually are.
std::optional<DataSet> open_csv(const Folder& folder, const DataOptions& options,
                                bool only_if_plain);
DataSet open_csv_file(const std::string& path, const DataOptions& options);

// Tries them all, and looks through wrapping folders. DataSet::index says where it found the data.
DataSet open_any_format(const std::string& path, const DataOptions& options);

// What a test split may be called, in order of preference.
inline const std::vector<std::string> kTestNames{"val", "valid", "validation", "test"};

std::string lower_case(std::string text);

template <class T>
bool contains(const std::vector<T>& values, const T& value) {
  return std::ranges::find(values, value) != values.end();
}

// Gives the data set the mean image that came with it, channel first.
void set_mean(DataSet& data, const std::vector<double>& planes, Shape shape,
              const std::string& origin);

}  // namespace fastnet::data
