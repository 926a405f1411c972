// A folder of images for each class, either directly or within train/ and val/ or test/.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/formats/folder_index.h"
#include "fastnet/data/formats/formats.h"

namespace fastnet::data {
namespace {

// Larger images of one size are photographs from one camera, rather than a network's input.
constexpr int kLargestReadyMadeSide = 256;

// Calls take(name, images) for each folder with images in root/`within`, in bytewise order.
template <class Take>
void for_each_class(const std::string& root, const std::string& within, FolderIndex& index,
                    Take take) {
  size_t strays = 0;
  for (const DirectoryEntry& entry : list_directory(root + "/" + within)) {
    if (!entry.is_directory) {
      strays += has_image_extension(entry.name) ? 1 : 0;
      continue;
    }
    const std::vector<std::string> images = list_images(root, within + entry.name);
    if (images.empty()) {
      index.notes.push_back(
          fmt::format("{}/{}{} has no images, and is ignored", root, within, entry.name));
    } else {
      take(entry.name, images);
    }
  }
  if (strays > 0) {
    index.notes.push_back(fmt::format(
        "{}/{} has {} images outside any class folder, which are ignored", root, within, strays));
  }
}

std::string find_subfolder(const Folder& folder, const std::string& name) {
  for (const DirectoryEntry& entry : folder.entries) {
    if (entry.is_directory && lower_case(entry.name) == name) return entry.name + "/";
  }
  return "";
}

void index_tests(const std::string& root, const std::string& within, FolderIndex& index) {
  for_each_class(
      root, within, index, [&](const std::string& name, const std::vector<std::string>& images) {
        const auto found = std::ranges::lower_bound(index.classes, name);
        if (found == index.classes.end() || *found != name) {
          throw InputError(
              fmt::format("{}/{}{}: no training images have this class; rename or remove "
                          "the folder",
                          root, within, name));
        }
        for (const std::string& image : images)
          index.test.add(image, static_cast<int32_t>(found - index.classes.begin()));
      });
}

FolderIndex index_class_folders(const Folder& folder) {
  FolderIndex index;
  const auto add_class = [&](const std::string& name, const std::vector<std::string>& images) {
    for (const std::string& image : images)
      index.train.add(image, static_cast<int32_t>(index.classes.size()));
    index.classes.push_back(name);
  };
  const std::string train = find_subfolder(folder, "train");
  if (!train.empty()) for_each_class(folder.path, train, index, add_class);
  if (index.classes.empty()) {
    // A folder "train" that holds only images is a class, as "boat" and "plane" are.
    index.notes.clear();
    for_each_class(folder.path, "", index, add_class);
    return index;
  }
  for (const std::string& name : kTestNames) {
    const std::string test = find_subfolder(folder, name);
    if (!test.empty() && index.test.labels.empty()) index_tests(folder.path, test, index);
  }
  return index;
}

// train/ and val/ full of loose images would otherwise pass for two classes.
bool names_only_splits(const std::vector<std::string>& classes) {
  return std::ranges::all_of(classes, [](const std::string& name) {
    return lower_case(name) == "train" || contains(kTestNames, lower_case(name));
  });
}

}  // namespace

std::optional<DataSet> open_class_folders(const Folder& folder, const DataOptions& options) {
  FolderIndex index =
      options.index.empty() ? index_class_folders(folder) : deserialize_index(options.index);
  if (index.classes.empty()) return {};
  if (names_only_splits(index.classes)) {
    throw InputError(folder.path +
                     ": expected train/CLASS/IMAGE; give each class a folder in train/");
  }
  DataSet data = indexed_data("class folders", folder.path, std::move(index));
  const std::optional<Shape> shape = data.image_shape;
  if (shape && std::max(shape->height, shape->width) <= kLargestReadyMadeSide) data.input = shape;
  return data;
}

}  // namespace fastnet::data
