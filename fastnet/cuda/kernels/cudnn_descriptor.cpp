#include "fastnet/cuda/kernels/cudnn_descriptor.h"

#include <algorithm>

namespace fastnet::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> handles(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> result(descriptors.size());
  std::ranges::transform(descriptors, result.begin(), &Descriptor::get);
  return result;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t handle = nullptr;
  FASTNET_CUDA(cudnnBackendCreateDescriptor(type, &handle));
  state_->handle.reset(handle);
}

Descriptor& Descriptor::set(Attribute name, const std::vector<Descriptor>& parts) {
  state_->parts.insert(state_->parts.end(), parts.begin(), parts.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles(parts));
}

Descriptor& Descriptor::finalize() {
  FASTNET_CUDA(cudnnBackendFinalize(get()));
  return *this;
}

bool Descriptor::try_finalize() { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

std::vector<Descriptor> Descriptor::parts(Attribute name, cudnnBackendDescriptorType_t type,
                                          int64_t most) const {
  // cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> result;
  for (int64_t i = 0; i < most; ++i) result.emplace_back(type).state_->parts.push_back(*this);
  int64_t count = 0;
  const cudnnStatus_t status = cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                                        most, &count, handles(result).data());
  if (status != CUDNN_STATUS_SUCCESS) count = 0;
  result.erase(result.begin() + std::min(count, most), result.end());
  return result;
}

}  // namespace fastnet::cuda
