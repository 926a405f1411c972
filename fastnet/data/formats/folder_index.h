#pragma once

// The list of a folder's image files, which one rank makes and the others are sent.

#include <string>
#include <vector>

#include "fastnet/data/data_set.h"

namespace fastnet::data {

struct FileList {
  std::string names;  // as file_source() takes them, relative to `folder`
  std::vector<int32_t> labels;
  std::string folder{};  // "/train", or empty for the data set's own

  void add(const std::string& name, int32_t label) {
    names.append(name).push_back('\0');
    labels.push_back(label);
  }
};

struct FolderIndex {
  std::vector<std::string> classes;
  FileList train;
  FileList test;
  std::vector<std::string> notes;  // these two are not sent
  std::vector<std::string> warnings{};
};

// How data rules 1, and the original ImageNet layout, tell images.
bool has_image_extension(const std::string& name);
// The files in and below root/folder that have an image's extension, sorted, relative to `root`.
std::vector<std::string> list_images(const std::string& root, const std::string& folder);

std::string serialize(const FolderIndex& index);
FolderIndex deserialize_index(const std::string& bytes);

// Looks at a sample of the images, for their size and their PixelRules.
DataSet indexed_data(std::string format, const std::string& root, FolderIndex index,
                     const DataOptions& options = {});

}  // namespace fastnet::data
