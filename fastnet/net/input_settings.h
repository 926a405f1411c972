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
  Augmentation augmentation;     // but for its crop and mirror, which the data may suggest
  int resize = 0;                // the frame's shorter side; 0 leaves it to the data
  std::vector<int> train_sizes;  // the input's shorter side in training, as the run goes on
  int test_views = 1;

  std::optional<Normalization> normalization(Shape input) const;
  bool operator==(const InputSettings&) const = default;
};

// From a data layer's section.
InputSettings read_input_settings(Options& options);

}  // namespace fastnet
