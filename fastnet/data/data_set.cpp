#include "fastnet/data/data_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "fastnet/core/escape.h"
#include "fastnet/core/random.h"
#include "fastnet/data/formats/formats.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/split_names.h"
#include "fastnet/data/holdout.h"
#include "fastnet/data/sources.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

void check_fit(const DataSet& data, const std::string& path, const DataOptions& options) {
  if (!data.takes_ranges && !(options.train_range.empty() && options.test_range.empty())) {
    throw InputError(
        fmt::format("{}: holds {}, which have no ranges; leave out --train-range and --test-range",
                    path, data.format));
  }
  const std::optional<Shape> shape = data.train.images->shape();
  if (shape && data.test.size > 0 && shape != data.test.images->shape()) {
    throw InputError(fmt::format(
        "{}: is {}, but the training images are {}; the files must belong together",
        data.test.images->name(0), to_string(*data.test.images->shape()), to_string(*shape)));
  }
  if (options.task.value_or(data.task) != data.task) {
    throw InputError(fmt::format("{}: holds {} for a {} task, so the task cannot be {}", path,
                                 data.format, to_string(data.task), to_string(*options.task)));
  }
}

// Puts the columns of the test split's targets in the network's order. A label that the data never
// mentions is one that no image has.
void match_targets(DataSet& data, const std::vector<std::string>& names) {
  // Arrays number their columns.
  const bool by_place = data.classes.size() == names.size() &&
                        (names.size() == 1 || names == numbered_classes(names.size()) ||
                         data.classes == numbered_classes(names.size()));
  if (by_place || data.test.size == 0) return;
  const TargetTable table = data.test.targets.at(0);
  std::vector<float> values(data.test.labels.size() * names.size());
  for (size_t from = 0; from < data.classes.size(); ++from) {
    const size_t to = std::ranges::find(names, data.classes[from]) - names.begin();
    if (to == names.size() ||
        (data.task == nn::Task::regression && data.classes.size() != names.size())) {
      throw InputError(fmt::format("{}: has the targets {}, but the network was trained on {}",
                                   data.test.origin, first_few(data.classes), first_few(names)));
    }
    for (size_t i = 0; i < data.test.labels.size(); ++i)
      values[i * names.size() + to] = table.row(i)[from];
  }
  data.test.targets.clear();
  set_targets(data.test, std::move(values));
}

void match_labels(DataSet& data, const std::vector<std::string>& classes) {
  std::unordered_map<std::string, int32_t> known;
  for (size_t i = 0; i < classes.size(); ++i) known.emplace(classes[i], i);
  for (size_t i = 0; i < data.test.labels.size(); ++i) {
    const std::string& name = data.classes[data.test.labels[i]];
    const auto found = known.find(name);
    if (found == known.end()) {
      const bool unnamed = classes == numbered_classes(classes.size());
      throw InputError(fmt::format(
          "{}: is of class {}, which the network was not trained on; its classes are {}{}",
          data.test.images->name(i), parser::quote(name), first_few(classes),
          unnamed ? ". If its weights were imported, import them again with --class-names"
                  : parser::suggestion(name, classes)));
    }
    data.test.labels[i] = found->second;
  }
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

DataSet open_splits(const std::string& path, const DataOptions& options) {
  DataSet data;
  try {
    data = open_any_format(path, options);
  } catch (const InputError& error) {
    throw InputError(text::escape(error.what()));
  }
  check_fit(data, path, options);
  const std::optional<Shape> shape = data.train.images->shape();
  if (shape && !data.image_shape) data.input = data.image_shape = shape;
  return data;
}

DataSet open_data(const std::string& path, const DataOptions& options) {
  if (!(options.holdout > 0 && options.holdout < 1)) {
    throw InputError(fmt::format("--holdout {}: give a share between 0 and 1", options.holdout));
  }
  DataSet data = open_splits(path, options);
  if (!options.target.empty() && data.format != "a CSV file") {
    throw InputError(
        fmt::format("--target names columns of a CSV file, but {} holds {}", path, data.format));
  }
  if (data.test.size == 0) hold_out(data, options.holdout, path, options.rules);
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
  // Names that repeat, as ImageNet's two cranes do, can only be told apart by their place.
  if (data.classes != classes) {
    data.task == nn::Task::multiclass ? match_labels(data, classes) : match_targets(data, classes);
  }
  data.classes = classes;
  data.train = {};
}

}  // namespace fastnet::data
