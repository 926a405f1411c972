#pragma once

// Between flat parameter buffers and the named tensors that files hold.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fastnet/core/param_layout.h"

namespace fastnet::checkpoint {

// In PyTorch's layout.
struct NamedTensor {
  std::string name;
  std::vector<int64_t> dims;
  std::vector<float> values;

  bool operator==(const NamedTensor&) const = default;
};

using Tensors = std::vector<NamedTensor>;

const NamedTensor* find_tensor(const Tensors& tensors, const std::string& name);

// Appends `prefix` + name for each parameter that lies within `flat`, which holds either
// layout.size() or layout.trained_size() elements.
void append_params(Tensors& tensors, const ParamLayout& layout, std::span<const float> flat,
                   const std::string& prefix = "");

// The reverse. Copies every tensor that matches by name and shape, and returns a sentence for
// each parameter that it left alone: `conv1.weight is 64x3x5x5 here but 32x3x5x5 in the file`.
[[nodiscard]] std::vector<std::string> restore_params(const Tensors& tensors,
                                                      const ParamLayout& layout,
                                                      std::span<float> flat,
                                                      const std::string& prefix = "");

}  // namespace fastnet::checkpoint
