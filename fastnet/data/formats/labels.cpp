#include "fastnet/data/formats/labels.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace fastnet::data {

Split make_split(std::shared_ptr<const ImageSource> images, std::vector<int32_t> labels,
                 const std::string& origin) {
  if (labels.size() != images->size()) {
    throw InputError(fmt::format("{}: has {} labels for {} images; the files must belong together",
                                 origin, labels.size(), images->size()));
  }
  if (labels.empty()) throw InputError(origin + ": has no samples");
  if (labels.size() > kMaxImages) {
    throw InputError(fmt::format("{}: has more than the limit of {} samples", origin, kMaxImages));
  }
  return {static_cast<uint32_t>(labels.size()), std::move(images), std::move(labels), {}, origin};
}

void set_targets(Split& split, std::vector<float> values) {
  const Shape shape{static_cast<int>(values.size() / split.labels.size())};
  split.targets.push_back(
      {nn::kTargets, shape, std::make_shared<std::vector<float>>(std::move(values))});
}

void check_labels(const std::vector<int32_t>& labels, size_t classes, const std::string& origin) {
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] >= 0 && static_cast<size_t>(labels[i]) < classes) continue;
    throw InputError(
        fmt::format("{}: sample {} has the label {}, out of range for {} classes; "
                    "number the classes from 0, or for quantities pass --task regression",
                    origin, i, labels[i], classes));
  }
}

std::vector<std::string> numbered_classes(size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

std::vector<int32_t> to_labels(const std::vector<double>& numbers, const std::string& origin) {
  std::vector<int32_t> labels;
  labels.reserve(numbers.size());
  for (const double number : numbers) {
    if (!(std::abs(number) <= INT32_MAX) || number != std::floor(number)) {
      throw InputError(
          fmt::format("{}: sample {} has the label {}; labels are whole numbers from 0", origin,
                      labels.size(), number));
    }
    labels.push_back(static_cast<int32_t>(number));
  }
  return labels;
}

DataSet numbered_data(std::string format, LabelledSplit train, std::optional<LabelledSplit> test) {
  const std::vector<int32_t>& labels = train.split.labels;
  // A few numbers may go unused: some sets count from 1, and a small one can miss a class.
  const size_t plausible = 2 * std::unordered_set(labels.begin(), labels.end()).size() + 10;
  size_t classes = 0;
  for (const int32_t label : labels) {
    const auto number = static_cast<size_t>(label);
    if (number < plausible) classes = std::max(classes, number + 1);
  }
  check_labels(labels, classes, train.labels_path);
  if (test) check_labels(test->split.labels, classes, test->labels_path);
  std::vector<std::string> notes;
  if (const int32_t least = std::ranges::min(labels); least > 0) {
    notes.push_back(fmt::format(
        "the labels of {} run from {} to {}, so 0 is unused but counts as a class: a network needs "
        "{} outputs",
        train.labels_path, least, classes - 1, classes));
  }
  return {.format = std::move(format),
          .train = std::move(train.split),
          .test = test ? std::move(test->split) : Split{},
          .classes = numbered_classes(classes),
          .notes = std::move(notes)};
}

}  // namespace fastnet::data
