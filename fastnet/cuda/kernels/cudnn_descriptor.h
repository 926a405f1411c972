#pragma once

// A thin typed layer over cuDNN's backend descriptors. Its C++ frontend would do the same, at a
// minute of compile time.

#include <memory>
#include <vector>

#include "fastnet/cuda/runtime/libraries.h"

namespace fastnet::cuda {

// Copies share one descriptor, which keeps alive the descriptors that it was given.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    FASTNET_CUDA(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    FASTNET_CUDA(cudnnBackendSetAttribute(get(), name, type, 1, &value));
    return *this;
  }
  Descriptor& set(Attribute name, const std::vector<int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(Attribute name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Attribute name, const std::vector<Descriptor>& parts);
  Descriptor& set(Attribute name, const Descriptor& part) { return set(name, std::vector{part}); }

  Descriptor& finalize();
  // For steps at which cuDNN may rightly say that it does not support something.
  bool try_finalize();

  // At most `most` values of an attribute.
  template <class T>
  std::vector<T> values(Attribute name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> result(most);
    int64_t count = 0;
    FASTNET_CUDA(cudnnBackendGetAttribute(get(), name, type, most, &count, result.data()));
    result.resize(std::min(count, most));
    return result;
  }
  int64_t integer(Attribute name) const { return values<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0); }
  std::vector<Descriptor> parts(Attribute name, cudnnBackendDescriptorType_t type,
                                int64_t most) const;

  cudnnBackendDescriptor_t get() const { return state_->handle.get(); }

 private:
  struct State {
    std::vector<Descriptor> parts;
    Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
  };
  std::shared_ptr<State> state_;
};

}  // namespace fastnet::cuda
