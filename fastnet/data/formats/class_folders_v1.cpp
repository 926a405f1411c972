// Class folders as data rules 1 read them. A run that began under those rules needs the same
// samples in the same order for as long as it lives, so this must not change.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/formats/class_folders.h"

namespace fastnet::data {
namespace {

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

}  // namespace

FolderIndex index_by_first_rules(const Folder& folder) {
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

}  // namespace fastnet::data
