#pragma once

// Opening what `--data` names, and deciding how its images reach a network.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fastnet/core/preprocessing.h"
#include "fastnet/core/targets.h"
#include "fastnet/data/image.h"

namespace fastnet::data {

inline constexpr size_t kMaxImages = size_t{1} << 31;

// One named target tensor, with a row for each image of a split.
struct TargetTable {
  std::string name;
  Shape shape;
  std::shared_ptr<const std::vector<float>> values;

  std::span<const float> row(size_t image) const {
    return std::span(*values).subspan(image * shape.size(), shape.size());
  }
};

// The training or the test samples, with ids from 0. Cheap to copy but for the labels.
struct Split {
  uint32_t size = 0;
  std::shared_ptr<const ImageSource> images;
  std::vector<int32_t> labels;  // one for each image; all 0 unless the task is multiclass
  std::vector<TargetTable> targets{};
  std::string origin{};  // for the log: "photos/val"

  // Only random data has more samples than images.
  uint32_t image(uint32_t id) const { return id % static_cast<uint32_t>(labels.size()); }
  int32_t label(uint32_t id) const { return labels[image(id)]; }
};

// How a test split was taken from data that had none. A run keeps this, to find the same images
// again after the data has been moved or added to.
struct Holdout {
  std::vector<int64_t> bounds;  // by class: an image is held out if its key hashes to at most this
  std::vector<int64_t> probes;  // hashes of a few images' keys and pixels, which tell the data set
};

struct DataSet {
  std::string format;  // "IDX files"
  Split train;
  Split test;
  std::vector<std::string> classes;  // in label order; "0", "1", ... if the format has no names
  std::optional<Shape> input;        // what the network sees without `--input`, if the data says
  std::optional<Shape> image_shape;  // if all have one; of image files only a sample is looked at
  bool takes_ranges = false;
  Augmentation augmentation;             // what is usual for this format
  std::optional<Shape> mean_shape;       // set if the format brings a mean image of its own
  std::vector<float> mean;               // that image, channel last
  std::vector<std::string> notes;        // for the log: what was held out, for example
  std::string index;                     // see DataOptions::index
  nn::Task task = nn::Task::multiclass;  // in the others, `classes` names the targets
  std::vector<std::string> warnings{};
  PixelRules pixel_rules{};          // those that its images need
  std::optional<Holdout> holdout{};  // set if the test split was held out
};

// Whole numbers, in the order given. Empty means the format's own choice.
using Range = std::vector<int>;
// "3", "1-5" (both ends included) or "[1, 5, 9]". Errors name `flag`.
Range parse_range(const std::string& text, const std::string& flag);

// Counts the changes to how data is read. A run keeps the number that it began with, and with it
// its classes, its samples and its hold-out. docs/data.md lists the differences.
inline constexpr int kDataRules = 2;

struct DataOptions {
  double holdout = 0.1;  // the share that is tested on, where the data has no test split
  // CIFAR batch numbers, or positions within each class folder of the original ImageNet layout.
  Range train_range;
  Range test_range;
  // DataSet::index of another rank that opened the same data, so that folders are listed once.
  std::string index;
  std::string target{};  // the columns of a CSV file to learn, with commas between
  // What is unset here is found by looking.
  std::optional<nn::Task> task{};
  PixelRules pixel_rules{};
  std::string test_split{};  // "val" or "test", where the data has both
  int rules = kDataRules;
};

// Finds the format by looking. Throws an InputError for missing or bad data.
DataSet open_data(const std::string& path, const DataOptions& options = {});
// The same, but holds nothing out: data without a test split is all in `train`.
DataSet open_splits(const std::string& path, const DataOptions& options = {});
// False if names alone show that `path` holds arrays or a packed file, and so no JPEG files.
bool may_hold_jpeg(const std::string& path);

// The split's images of these numbers, in this order.
Split subset(const Split& split, std::vector<uint32_t> images);

// Noise with random labels: `samples` training samples over a few hundred images.
DataSet random_data(Shape shape, int classes, uint32_t samples, uint64_t seed = 0);

// Renumbers the test labels to a trained network's classes, by name, and drops the training
// split. Throws an InputError if a test image has a class that the network does not know.
void match_classes(DataSet& data, const std::vector<std::string>& classes);

// Throws an InputError unless the split's images can be brought to this shape.
void check_input(const Split& split, Shape input);

// Settles the geometry, and takes the training set's mean image, which may take seconds.
// Without `input` the data must fix one. A network with a normalization of its own passes it.
// A `resize` above 0 is the frame's shorter side.
Preprocessing plan_preprocessing(const DataSet& data, std::optional<Shape> input,
                                 Augmentation augmentation,
                                 std::optional<Normalization> normalization = {}, int resize = 0);

// The same for an input of another size, with the frame, the border and the mean in proportion.
Preprocessing scaled_preprocessing(const Preprocessing& preprocessing, Shape input);

}  // namespace fastnet::data
