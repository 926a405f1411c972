#include "fastnet/checkpoint/tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace fastnet::checkpoint {
namespace {

bool lies_within(const ParamInfo& param, size_t elements) {
  return static_cast<size_t>(param.offset + param.size()) <= elements;
}

std::string dims_text(const std::vector<int64_t>& dims) {
  std::string text;
  for (const int64_t size : dims) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text.empty() ? "a scalar" : text;
}

}  // namespace

const NamedTensor* find_tensor(const Tensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

void append_params(Tensors& tensors, const ParamLayout& layout, std::span<const float> flat,
                   const std::string& prefix) {
  for (const ParamInfo& param : layout.params()) {
    if (!lies_within(param, flat.size())) continue;
    tensors.push_back({prefix + param.name, param.dims, std::vector<float>(param.size())});
    to_channel_first(param, flat.subspan(param.offset, param.size()), tensors.back().values);
  }
}

std::vector<std::string> restore_params(const Tensors& tensors, const ParamLayout& layout,
                                        std::span<float> flat, const std::string& prefix) {
  std::map<std::string_view, const NamedTensor*> by_name;
  for (const NamedTensor& tensor : tensors) by_name.emplace(tensor.name, &tensor);
  std::vector<std::string> left_alone;
  for (const ParamInfo& param : layout.params()) {
    if (!lies_within(param, flat.size())) continue;
    const std::string name = prefix + param.name;
    const auto found = by_name.find(name);
    const NamedTensor* tensor = found == by_name.end() ? nullptr : found->second;
    if (tensor == nullptr) {
      left_alone.push_back(name + " is not in the file");
    } else if (tensor->dims != param.dims) {
      left_alone.push_back(fmt::format("{} is {} here but {} in the file", name,
                                       dims_text(param.dims), dims_text(tensor->dims)));
    } else {
      to_channel_last(param, tensor->values, flat.subspan(param.offset, param.size()));
    }
  }
  return left_alone;
}

}  // namespace fastnet::checkpoint
