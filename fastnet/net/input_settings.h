#pragma once

#include <optional>
#include <vector>

#include "fastnet/core/preprocessing.h"

namespace fastnet {

class Options;

// What a .cfg says about how images reach it. The rest is left to the flags and the data.
struct InputSettings {
  std::optional<Augmentation::Crop> crop;
  std::optional<bool> mirror;
  std::optional<int> border;  // Preprocessing::padding
  // One for each channel, in pixel values; both are empty if the network says nothing.
  std::vector<float> mean;
  std::vector<float> deviation;

  std::optional<Normalization> normalization(Shape input) const;
  bool operator==(const InputSettings&) const = default;
};

// From a data layer's section.
InputSettings read_input_settings(Options& options);

}  // namespace fastnet
