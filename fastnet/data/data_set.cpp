#include "fastnet/data/data_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "fastnet/core/random.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

// Not the run's seed: every run and every evaluation of one data set must hold out the same.
constexpr uint64_t kHoldoutSeed = mix(0, "holdout");

// Moves the same share of each class to the test split. A class keeps a training image.
void hold_out(DataSet& data, double share, const std::string& path) {
  std::vector<std::vector<uint32_t>> members(data.classes.size());
  for (uint32_t i = 0; i < data.train.size; ++i) members[data.train.labels[i]].push_back(i);
  std::vector<uint32_t> train;
  std::vector<uint32_t> test;
  Random random(kHoldoutSeed);
  for (std::vector<uint32_t>& images : members) {
    if (images.empty()) continue;
    const auto wanted =
        static_cast<size_t>(std::lround(share * static_cast<double>(images.size())));
    for (size_t held = std::min(std::max<size_t>(wanted, 1), images.size() - 1); held > 0; --held) {
      std::swap(images[random.below(images.size())], images.back());
      test.push_back(images.back());
      images.pop_back();
    }
    train.insert(train.end(), images.begin(), images.end());
  }
  if (test.empty()) {
    throw InputError(path +
                     ": has no test split, and no class has a second image to hold out; "
                     "add images");
  }
  data.notes.push_back(
      fmt::format("{} has no test split, so {} of its {} images are held out, the "
                  "same in every run (--holdout {})",
                  path, test.size(), data.train.size, share));
  std::ranges::sort(test);
  std::ranges::sort(train);
  data.test = subset(data.train, std::move(test));
  data.train = subset(data.train, std::move(train));
}

DataSet open_any_format(const std::string& path, const DataOptions& options) {
  if (is_file(path)) return open_packed(path);
  if (!is_directory(path)) {
    throw InputError(path +
                     ": does not exist; --data names the folder of a data set, or a packed file");
  }
  const Folder folder = Folder::list(path);
  for (const auto open : {open_idx, open_cifar, open_npy, open_imagenet, open_class_folders}) {
    if (auto data = open(folder, options)) return std::move(*data);
  }
  throw InputError(
      path +
      ": holds no data set; expected IDX files (train-images-idx3-ubyte), CIFAR batches "
      "(data_batch_1), .npy arrays (train_images.npy), or a folder of images for each class");
}

}  // namespace

Split subset(const Split& split, std::vector<uint32_t> images) {
  Split result{.size = static_cast<uint32_t>(images.size()), .origin = split.origin};
  for (const uint32_t image : images) result.labels.push_back(split.labels[image]);
  for (const TargetTable& table : split.targets) {
    auto values = std::make_shared<std::vector<float>>();
    for (const uint32_t image : images) {
      values->insert(values->end(), table.row(image).begin(), table.row(image).end());
    }
    result.targets.push_back({table.name, table.shape, values});
  }
  result.images = subset_source(split.images, std::move(images));
  return result;
}

DataSet open_data(const std::string& path, const DataOptions& options) {
  if (!(options.holdout > 0 && options.holdout < 1)) {
    throw InputError(fmt::format("--holdout {}: give a share between 0 and 1", options.holdout));
  }
  DataSet data = open_any_format(path, options);
  if (!data.takes_ranges && !(options.train_range.empty() && options.test_range.empty())) {
    throw InputError(
        fmt::format("{}: holds {}, which have no ranges; leave out --train-range and --test-range",
                    path, data.format));
  }
  if (data.test.size == 0) hold_out(data, options.holdout, path);
  const std::optional<Shape> shape = data.train.images->shape();
  if (shape && shape != data.test.images->shape()) {
    throw InputError(fmt::format(
        "{}: is {}, but the training images are {}; the files must "
        "belong together",
        data.test.images->name(0), to_string(*data.test.images->shape()), to_string(*shape)));
  }
  if (shape && !data.image_shape) data.input = data.image_shape = shape;
  return data;
}

DataSet random_data(Shape shape, int classes, uint32_t samples, uint64_t seed) {
  constexpr uint32_t kImages = 512;
  checked_shape(shape.channels, shape.height, shape.width, "--input");
  const uint32_t images = std::clamp(samples, 1U, kImages);
  Random random(seed);
  std::vector<uint8_t> pixels(images * shape.size());
  for (uint8_t& pixel : pixels) pixel = static_cast<uint8_t>(random.bits());
  std::vector<int32_t> labels(images);
  for (int32_t& label : labels) label = static_cast<int32_t>(random.below(std::max(classes, 1)));

  DataSet data{.format = "random data",
               .classes = numbered_classes(classes),
               .input = shape,
               .image_shape = shape};
  data.test = {images, array_source(data.format, std::move(pixels), shape), std::move(labels)};
  data.train = data.test;
  data.train.size = samples;
  return data;
}

void match_classes(DataSet& data, const std::vector<std::string>& classes) {
  std::unordered_map<std::string, int32_t> known;
  for (size_t i = 0; i < classes.size(); ++i) known.emplace(classes[i], i);
  // Names that repeat, as ImageNet's two cranes do, can only be told apart by their place.
  for (size_t i = 0; data.classes != classes && i < data.test.labels.size(); ++i) {
    const std::string& name = data.classes[data.test.labels[i]];
    const auto found = known.find(name);
    if (found == known.end()) {
      throw InputError(
          fmt::format("{}: is of class \"{}\", which the network was not trained on; "
                      "rename or remove that class",
                      data.test.images->name(i), name));
    }
    data.test.labels[i] = found->second;
  }
  data.classes = classes;
  data.train = {};
}

}  // namespace fastnet::data
