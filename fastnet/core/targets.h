#pragma once

// What a network learns to give, beyond one class for each image.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/core/shape.h"

namespace fastnet::nn {

enum class Task {
  multiclass,  // one class for each image
  multilabel,  // any number of labels for each image
  regression,  // numbers
};
// "multiclass", "multilabel" or "regression", and back. Any other name is an InputError.
std::string to_string(Task task);
Task parse_task(const std::string& name);

// The names of the target tensors that fastnet's own data sets make.
inline constexpr const char* kTargets = "targets";      // a value for each output
inline constexpr const char* kSampleWeight = "weight";  // multiplies the sample's loss

// One named tensor of a batch, in host memory. Row n belongs to the batch's sample n, and is as
// the network should see it: a mask would already be cropped and mirrored with its image.
struct TargetRows {
  std::string_view name;
  Shape shape;
  std::span<const float> values;
};

// How the input of a cost becomes a prediction. The host does this last step, in fp32.
struct Head {
  enum class Kind {
    probabilities,  // as they are
    logits,         // sigmoid(x)
    values,         // x * std + mean
  };
  Kind kind = Kind::probabilities;
  std::vector<float> mean;  // one for each output; both are empty for values in their own units
  std::vector<float> std;

  void predict(std::span<float> row) const;
};

}  // namespace fastnet::nn
