#pragma once

// A folder of images for each class, with or without folders for the splits.

#include "fastnet/data/formats/folder_index.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/image_tree.h"

namespace fastnet::data {

using Folders = std::vector<const ImageTree*>;

// What the folders in a data set's folder stand for.
struct Layout {
  const ImageTree* train = nullptr;  // holds the class folders; the root if there are no splits
  Folders classes;
  Folders tests;               // other splits, which may be without labels
  bool splits_inside = false;  // each class folder holds its own train/ and test/
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// `classes` is empty if there are no class folders.
Layout find_layout(const ImageTree& root);
// Looks through folders that hold only one other, as unpacking seg_train.zip into seg_train/ makes.
const ImageTree* unwrap(const ImageTree* split);
std::vector<std::string> names_of(const Folders& folders);

FolderIndex index_by_first_rules(const Folder& folder);

}  // namespace fastnet::data
