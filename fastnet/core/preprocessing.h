#pragma once

#include <string>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/shape.h"

namespace fastnet {

inline constexpr int kMaxInputSide = 32768;
inline constexpr int64_t kMaxInputValues = int64_t{1} << 27;

constexpr bool is_input_shape(Shape shape) {
  const auto fits = [](int size) { return size >= 1 && size <= kMaxInputSide; };
  return fits(shape.channels) && fits(shape.height) && fits(shape.width) &&
         shape.size() <= kMaxInputValues;
}

// How a training image varies from epoch to epoch. docs/augmentation.md describes each part.
struct Augmentation {
  enum class Crop {
    centre,
    random,
    resized,  // a random part of the image, scaled to the input
  };
  enum class Policy { none, trivial, rand };  // TrivialAugment or RandAugment
  struct Interval {
    double low = 0;
    double high = 0;

    bool operator==(const Interval&) const = default;
  };
  static constexpr int kMaxRandOps = 8;
  static constexpr int kMaxMagnitude = 30;

  Crop crop = Crop::centre;
  bool mirror = false;
  bool alternate_mirror = false;  // each image is mirrored in every other epoch, not by chance
  bool vflip = false;
  bool reflect = false;                    // the border shows the image mirrored, not black
  Interval crop_area{0.08, 1};             // a resized crop's share of the image
  Interval crop_aspect{3.0 / 4, 4.0 / 3};  // its width over its height, relative to the input's
  Policy policy = Policy::none;
  int rand_ops = 2;
  int rand_magnitude = 9;
  double jitter = 0;  // brightness, contrast and saturation vary by this share either way
  double hue = 0;     // in turns
  double erase = 0;   // a probability
  double mixup = 0;   // the alpha of the Beta distribution; 0 is off
  double cutmix = 0;

  bool mixes() const { return mixup > 0 || cutmix > 0; }
  // Whether there is more to do than to crop and mirror.
  bool transforms() const {
    return vflip || policy != Policy::none || jitter > 0 || hue > 0 || erase > 0 || mixes();
  }
  bool operator==(const Augmentation&) const = default;
};

// "centre", "random" or "resized", and back. Any other name is an InputError.
std::string to_string(Augmentation::Crop crop);
Augmentation::Crop parse_crop(const std::string& name);

// Readers of what flags and a data layer may both say. Each throws an InputError that says what
// the value must be, for the caller to put the setting's name before.
namespace augment {
Augmentation::Policy parse_policy(const std::string& name);  // "none", "trivial" or "rand"
// "LOW,HIGH", with 0 < LOW <= HIGH <= most.
Augmentation::Interval parse_interval(const std::string& text, double most);
std::vector<int> parse_train_sizes(const std::string& text);  // "128,160,176"
int parse_test_views(const std::string& text);

// `shape`, scaled so that its shorter side is `side`.
Shape with_short_side(Shape shape, int side);
// The frame that `--resize` asks for. Throws an InputError if the input does not fit in it.
Shape resized_frame(Shape input, int resize);
}  // namespace augment

// What images of any size are scaled to before they are cropped: 256 for an input of 224.
constexpr Shape usual_frame(Shape input) {
  return {input.channels, input.height * 8 / 7, input.width * 8 / 7};
}

// How an image becomes the network's input. A checkpoint saves it, so that every later use of
// the weights sees images as training did.
struct Preprocessing {
  Shape input;
  Shape frame;      // an image is scaled to cover this and cut to it; then the input is cropped
  int padding = 0;  // a border around the frame, which a random crop may reach into
  Augmentation augmentation;
  Normalization normalization;
  // Tests average over 1 view, the centre; 2, with its mirror image; or 6, with both of those also
  // shifted by a pixel either way along the diagonal.
  int test_views = 1;
};

// As plain bytes, for another rank of the same job.
std::string serialize(const Preprocessing& preprocessing);
Preprocessing deserialize_preprocessing(const std::string& bytes);

}  // namespace fastnet
