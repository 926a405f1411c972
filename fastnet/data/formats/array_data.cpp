#include "fastnet/data/formats/array_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/formats/csv_targets.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

using nn::Task;

// Images of any type and order, which become bytes as they are read.
class ConvertingSource final : public ImageSource {
 public:
  ConvertingSource(StoredArray stored, const std::vector<int64_t>& dims, Shape shape, bool planar,
                   ValueRange range)
      : stored_(std::move(stored)), shape_(shape), range_(range) {
    std::array<int64_t, 4> steps{};
    int64_t step = 1;
    for (int i = 0; i < 4; ++i) {
      const int axis = stored_.array.column_major() ? i : 3 - i;
      steps[axis] = step;
      step *= dims[axis];
    }
    steps_ = planar ? steps : std::array{steps[0], steps[3], steps[1], steps[2]};
  }

  size_t size() const override { return stored_.array.dims()[0]; }
  std::optional<Shape> shape() const override { return shape_; }
  std::string name(size_t image) const override {
    return fmt::format("{} (image {})", stored_.name, image);
  }

  ImageView read(size_t image, Shape /*enough*/, Image& scratch) const override {
    if (stored_.file != nullptr) stored_.file->check_unchanged();
    const NumpyArray& array = stored_.array;
    scratch.resize(shape_);
    uint8_t* out = scratch.pixels.data();
    for (int y = 0; y < shape_.height; ++y) {
      for (int x = 0; x < shape_.width; ++x) {
        const size_t pixel = image * steps_[0] + y * steps_[2] + x * steps_[3];
        for (int c = 0; c < shape_.channels; ++c) {
          *out++ = to_byte(array[pixel + c * steps_[1]], range_, array.holds_floats());
        }
      }
    }
    return scratch.view();
  }

 private:
  StoredArray stored_;
  Shape shape_;
  ValueRange range_;
  std::array<int64_t, 4> steps_{};  // to the next image, channel, row and column
};

// An even sample of runs of values, so that a large file is not read whole.
PixelSurvey survey_of(const NumpyArray& array) {
  constexpr size_t kRun = 4096;
  constexpr size_t kMostRuns = 4096;
  PixelSurvey survey{.floating = array.holds_floats()};
  const size_t step = std::max(kRun, array.size() / kMostRuns);
  for (size_t start = 0; start < array.size(); start += step) {
    for (size_t i = start; i < std::min(start + kRun, array.size()); ++i) survey.add(array[i]);
  }
  return survey;
}

std::shared_ptr<const ImageSource> images_of(const StoredArray& stored, DataSet& data) {
  const NumpyArray& array = stored.array;
  std::vector<int64_t> dims = array.dims();
  if (dims.size() == 3) dims.push_back(1);
  if (dims.size() != 4) {
    throw InputError(fmt::format("{}: has {} dimensions; reshape it to NxHxW, NxHxWxC or NxCxHxW",
                                 stored.name, dims.size()));
  }
  // There are fewer channels than rows or columns in all but the tiniest images.
  const bool planar = dims[3] != 1 && dims[3] != 3 && dims[1] < dims[3];
  const Shape shape = planar ? checked_shape(dims[1], dims[2], dims[3], stored.name)
                             : checked_shape(dims[3], dims[1], dims[2], stored.name);
  if (array.holds_bytes() && !array.column_major()) {
    return array_source({stored.name, stored.owner, array.bytes(), static_cast<size_t>(dims[0]),
                         shape, planar, stored.file});
  }
  ValueRange range{0, 255};
  if (!array.holds_bytes()) {
    if (!data.pixel_rules.range)
      data.pixel_rules = survey_of(array).choose(data.pixel_rules, data.notes);
    range = data.pixel_rules.range.value_or(range);
  }
  return std::make_shared<ConvertingSource>(stored, dims, shape, planar, range);
}

// A row of numbers for each image.
struct LabelRows {
  std::string name;
  size_t width = 1;
  std::vector<double> values;

  explicit LabelRows(const StoredArray& stored) : name(stored.name) {
    const NumpyArray& array = stored.array;
    const std::vector<int64_t>& dims = array.dims();
    if (dims.empty() || array.size() == 0) throw InputError(name + ": has no labels");
    if (std::count_if(dims.begin() + 1, dims.end(), [](int64_t size) { return size > 1; }) > 1) {
      throw InputError(
          fmt::format("{}: is {}, which looks like a mask for each image; segmentation is not "
                      "supported. Labels "
                      "are one number, or one row of numbers, for each image",
                      name, fmt::join(dims, "x")));
    }
    if (array.size() > kMaxTargetValues) {
      throw InputError(fmt::format("{}: is past the limit of {} values", name, kMaxTargetValues));
    }
    const auto rows = static_cast<size_t>(dims[0]);
    width = array.size() / rows;
    for (size_t i = 0; i < array.size(); ++i) {
      values.push_back(array[array.column_major() ? i % width * rows + i / width : i]);
      if (std::abs(values.back()) < 3e38) continue;
      throw InputError(
          fmt::format("{}: sample {} has the label {}; leave out the samples that have none", name,
                      i / width, values.back()));
    }
  }

  size_t rows() const { return values.size() / width; }

  // Nothing unless each row is one number, or is one-hot.
  std::optional<std::vector<double>> classes() const {
    if (width == 1) return values;
    std::vector<double> labels;
    for (size_t i = 0; i < rows(); ++i) {
      const auto row = std::span(values).subspan(i * width, width);
      if (std::ranges::count(row, 1) != 1 || std::ranges::count(row, 0) != std::ssize(row) - 1)
        return {};
      labels.push_back(static_cast<double>(std::ranges::max_element(row) - row.begin()));
    }
    return labels;
  }

  Task task() const {
    const auto all = [this](auto holds) { return std::ranges::all_of(values, holds); };
    if (width == 1)
      return all([](double x) { return x == std::floor(x); }) ? Task::multiclass : Task::regression;
    if (classes()) return Task::multiclass;
    return all([](double x) { return x == 0 || x == 1; }) ? Task::multilabel : Task::regression;
  }
};

Split split_of(const StoredArray& images, const LabelRows& labels, size_t width, DataSet& data) {
  std::vector<int32_t> numbers(labels.rows());
  if (data.task == Task::multiclass) {
    const std::optional<std::vector<double>> classes = labels.classes();
    if (!classes) {
      throw InputError(labels.name +
                       ": its rows are not one-hot, so no argmax gives each image's one "
                       "class; for several labels an image, pass --task multilabel");
    }
    numbers = to_labels(*classes, labels.name);
  } else if (labels.width != width) {
    throw InputError(fmt::format("{}: has {} targets for each image, but the training split has {}",
                                 labels.name, labels.width, width));
  }
  const auto is_label = [](double x) { return x >= 0 && x <= 1; };
  if (data.task == Task::multilabel && !std::ranges::all_of(labels.values, is_label)) {
    throw InputError(labels.name +
                     ": labels must be from 0 to 1; for numbers, pass --task regression");
  }
  Split split = make_split(images_of(images, data), std::move(numbers), labels.name);
  split.origin = images.name;
  if (data.task != Task::multiclass)
    set_targets(split, {labels.values.begin(), labels.values.end()});
  return split;
}

}  // namespace

DataSet array_data(const ArraySplit& train, const std::optional<ArraySplit>& test,
                   const DataOptions& options) {
  const LabelRows labels(train.labels);
  DataSet data{.format = ".npy arrays",
               .task = options.task.value_or(labels.task()),
               .pixel_rules = options.pixel_rules};
  data.train = split_of(train.images, labels, labels.width, data);
  if (test) data.test = split_of(test->images, LabelRows(test->labels), labels.width, data);
  if (data.task != Task::multiclass || labels.width > 1) {
    data.classes = numbered_classes(labels.width);
    if (test) check_labels(data.test.labels, labels.width, test->labels.name);
    return data;
  }
  const DataSet numbered = numbered_data(
      "", {data.train, labels.name},
      test ? std::optional(LabelledSplit{data.test, test->labels.name}) : std::nullopt);
  data.classes = numbered.classes;
  data.notes.insert(data.notes.end(), numbered.notes.begin(), numbered.notes.end());
  return data;
}

}  // namespace fastnet::data
