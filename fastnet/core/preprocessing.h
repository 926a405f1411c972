#pragma once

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

// How a training image varies from epoch to epoch. Testing always takes the centre.
struct Augmentation {
  enum class Crop {
    centre,
    random,
    resized,  // a random part of 8% to 100% of the area, scaled to the input
  };
  Crop crop = Crop::centre;
  bool mirror = false;

  bool operator==(const Augmentation&) const = default;
};

// "centre", "random" or "resized", and back. Any other name is an InputError.
std::string to_string(Augmentation::Crop crop);
Augmentation::Crop parse_crop(const std::string& name);

// What images of any size are scaled to before they are cropped: 256 for an input of 224.
constexpr Shape usual_frame(Shape input) {
  return {input.channels, input.height * 8 / 7, input.width * 8 / 7};
}

// How an image becomes the network's input. A checkpoint saves it, so that every later use of
// the weights sees images as training did.
struct Preprocessing {
  Shape input;
  Shape frame;      // an image is scaled to cover this and cut to it; then the input is cropped
  int padding = 0;  // a black border around the frame, which a random crop may reach into
  Augmentation augmentation;
  Normalization normalization;
};

// As plain bytes, for another rank of the same job.
std::string serialize(const Preprocessing& preprocessing);
Preprocessing deserialize_preprocessing(const std::string& bytes);

}  // namespace fastnet
