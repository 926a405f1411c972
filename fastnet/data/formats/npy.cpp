// Arrays of images and of labels in .npy files, which are mapped rather than read.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/numpy_array.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

// train_images.npy, x_train.npy and so on; for no split, images.npy or x.npy.
std::optional<std::string> find_npy(const Folder& folder, const std::string& split,
                                    const std::string& content, const std::string& letter) {
  for (const DirectoryEntry& entry : folder.entries) {
    std::string name = lower_case(entry.name);
    std::ranges::replace(name, '-', '_');
    for (const std::string& word : {content, letter}) {
      const bool found = split.empty() ? name == word + ".npy"
                                       : name == fmt::format("{}_{}.npy", split, word) ||
                                             name == fmt::format("{}_{}.npy", word, split);
      if (found) return folder / entry.name;
    }
  }
  return {};
}

std::shared_ptr<const ImageSource> map_images(const std::string& path) {
  const auto file = std::make_shared<MappedFile>(path);
  const NumpyArray array = parse_npy(file->bytes(), path);
  if (!array.holds_bytes() || array.column_major()) {
    throw InputError(path +
                     ": images must be uint8, from 0 to 255, in C order; save them with "
                     "numpy.ascontiguousarray(images, dtype=\"uint8\")");
  }
  std::vector<int64_t> dims = array.dims();
  if (dims.size() == 3) dims.push_back(1);
  if (dims.size() != 4) {
    throw InputError(fmt::format("{}: has {} dimensions; reshape it to NxHxW, NxHxWxC or NxCxHxW",
                                 path, dims.size()));
  }
  // There are fewer channels than rows or columns in all but the tiniest images.
  const bool planar = dims[3] != 1 && dims[3] != 3 && dims[1] < dims[3];
  const Shape shape = planar ? checked_shape(dims[1], dims[2], dims[3], path)
                             : checked_shape(dims[3], dims[1], dims[2], path);
  return array_source({path, file, array.bytes(), static_cast<size_t>(dims[0]), shape, planar, file.get()});
}

std::vector<int32_t> read_npy_labels(const std::string& path) {
  const MappedFile file(path);
  const NumpyArray array = parse_npy(file.bytes(), path);
  if (array.dims().empty() || static_cast<size_t>(array.dims()[0]) != array.size()) {
    throw InputError(path +
                     ": must hold one number for each image; for one-hot rows, save "
                     "labels.argmax(axis=1)");
  }
  std::vector<double> numbers(array.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = array[i];
  return to_labels(numbers, path);
}

std::optional<LabelledSplit> read_npy_split(const Folder& folder,
                                            const std::vector<std::string>& names) {
  for (const std::string& split : names) {
    const auto images = find_npy(folder, split, "images", "x");
    const auto labels = find_npy(folder, split, "labels", "y");
    if (!images && !labels) continue;
    if (!images || !labels) {
      throw InputError(fmt::format("{}: has no {} to go with it; add {}{}{}.npy",
                                   images ? *images : *labels, images ? "labels" : "images", split,
                                   split.empty() ? "" : "_", images ? "labels" : "images"));
    }
    return LabelledSplit{make_split(map_images(*images), read_npy_labels(*labels), *labels),
                         *labels};
  }
  return {};
}

}  // namespace

std::optional<DataSet> open_npy(const Folder& folder, const DataOptions& /*options*/) {
  auto train = read_npy_split(folder, {"train", ""});
  if (!train) return {};
  return numbered_data(".npy arrays", std::move(*train), read_npy_split(folder, kTestNames));
}

}  // namespace fastnet::data
