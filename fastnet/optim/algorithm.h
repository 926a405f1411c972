#pragma once

// What each optimizer's file implements. Optimizer gives every tensor to one of them.
//
// To add one: name it in Method::Kind, write its formula in graph/optimizers.h, implement this
// class, and make it in Optimizer's constructor. If it needs a norm of the whole tensor, as LAMB
// does, ParamInfo::block_rows() keeps the tensor in one shard, and its kernel goes beside Muon's.

#include <memory>
#include <string>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/core/param_layout.h"
#include "fastnet/graph/update.h"

namespace fastnet::optim {

// A flat fp32 buffer that resuming needs. A checkpoint names its tensors `prefix` + parameter.
struct Part {
  std::string prefix;
  float* data = nullptr;
  int64_t size = 0;
  bool with_state = false;  // whether it covers the untrained state too
};

// The optimizers' buffers, which start as zeros. No tensor has two optimizers, so two that ask for
// one name can share the buffer.
class Buffers {
 public:
  Buffers(Device& device, const ParamLayout& params)
      : device_(device), size_(params.size()), trained_size_(params.trained_size()) {}

  float* saved(const std::string& prefix, bool with_state = false);
  float* unsaved();
  const std::vector<Part>& parts() const { return parts_; }

 private:
  Device& device_;
  int64_t size_;
  int64_t trained_size_;
  std::vector<Buffer> memory_;
  std::vector<Part> parts_;
};

// Where an update stands, for one tensor.
struct Schedules {
  double lr = 0;           // with its schedule, warm-up and scale
  double peak_lr = 0;      // with its scale alone
  int64_t t = 1;           // the number of this update, from 1
  double decay_scale = 1;  // multiplies the weight decay of Muon
};

class Algorithm {
 public:
  virtual ~Algorithm() = default;
  // Points the update at the state that goes with this worker's gradient.
  virtual void bind(Update& update, int worker) = 0;
  virtual op::Hyperparameters hyperparameters(const Learning& learning,
                                              const Schedules& now) const = 0;
  // Where to copy weights that the worker has been given, if that is remembered.
  virtual float* seen(int /*worker*/) const { return nullptr; }
};

}  // namespace fastnet::optim
