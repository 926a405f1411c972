// The original fastnet's ImageNet layout: batches.meta, and a folder n<id> of images for each
// class.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "fastnet/data/formats/folder_index.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/pickle.h"

namespace fastnet::data {
namespace {

bool is_synset_folder(const DirectoryEntry& entry) {
  return entry.is_directory && entry.name.size() > 1 && entry.name[0] == 'n' &&
         entry.name.find_first_not_of("0123456789", 1) == std::string::npos;
}

// An id is "01440764" in one file and the number 1440764 in another.
std::string plain_id(const std::string& id) {
  return id.substr(std::min(id.find_first_not_of("n0"), id.size()));
}

std::map<std::string, int32_t> labels_by_id(const Pickle& meta, size_t classes) {
  const auto table = meta.table("synid_to_label");
  std::vector<double> numbers;
  numbers.reserve(table.size());
  for (const auto& row : table) numbers.push_back(row.second);
  const std::vector<int32_t> labels = to_labels(numbers, meta.origin());
  check_labels(labels, classes, meta.origin());
  std::map<std::string, int32_t> by_id;
  for (size_t i = 0; i < table.size(); ++i) by_id[plain_id(table[i].first)] = labels[i];
  return by_id;
}

// A range picks positions within every class. One that is not given takes what the other leaves.
FolderIndex index_synsets(const Folder& folder, const Pickle& meta, const DataOptions& options) {
  FolderIndex index{.classes = meta.texts("label_names")};
  const auto labels = labels_by_id(meta, index.classes.size());
  Range train = options.train_range;
  Range test = options.test_range;
  std::ranges::sort(train);
  std::ranges::sort(test);
  for (const DirectoryEntry& entry : folder.entries) {
    if (!is_synset_folder(entry)) continue;
    const auto label = labels.find(plain_id(entry.name));
    if (label == labels.end()) {
      throw InputError(
          fmt::format("{}: is not in synid_to_label of {}; add it there, or remove the folder",
                      folder / entry.name, meta.origin()));
    }
    int position = 0;
    for (const std::string& image : list_images(folder.path, entry.name)) {
      const bool in_train = std::ranges::binary_search(train, position);
      const bool in_test = std::ranges::binary_search(test, position++);
      if (in_train || (train.empty() && !in_test)) index.train.add(image, label->second);
      if (in_test || (test.empty() && !train.empty() && !in_train))
        index.test.add(image, label->second);
    }
  }
  if (index.train.labels.empty() || (!test.empty() && index.test.labels.empty())) {
    throw InputError(
        fmt::format("{}: --{}-range picks no image; it counts from 0 within each class",
                    folder.path, index.train.labels.empty() ? "train" : "test"));
  }
  return index;
}

}  // namespace

std::optional<DataSet> open_imagenet(const Folder& folder, const DataOptions& options) {
  if (!folder.has_file("batches.meta") || std::ranges::none_of(folder.entries, is_synset_folder))
    return {};
  const Pickle meta = Pickle::read(folder / "batches.meta");
  DataSet data = indexed_data("ImageNet folders", folder.path,
                              options.index.empty() ? index_synsets(folder, meta, options)
                                                    : deserialize_index(options.index),
                              options);
  data.takes_ranges = true;
  data.input = Shape{3, 224, 224};
  data.augmentation = {Augmentation::Crop::random, true};
  constexpr Shape kStored{3, 256, 256};
  if (meta.has("data_mean")) {
    set_mean(data, meta.numbers("data_mean"), kStored, meta.origin());
  } else if (folder.has_file("image-mean.pickle")) {
    const Pickle mean = Pickle::read(folder / "image-mean.pickle");
    set_mean(data, mean.numbers("data"), kStored, mean.origin());
  }
  return data;
}

}  // namespace fastnet::data
