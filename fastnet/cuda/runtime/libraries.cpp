#include "fastnet/cuda/runtime/libraries.h"

#include <fmt/core.h>

#include <array>

#include "fastnet/core/error.h"

namespace fastnet::cuda {
namespace {

std::string dotted(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  throw Error(fmt::format("{} failed: {}. {}", call, cudnnGetErrorString(status), detail.data()));
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("{} failed: {}", call, cublasLtGetStatusString(status)));
}

cudnnHandle_t Libraries::cudnn() {
  if (!cudnn_) {
    cudnnHandle_t handle = nullptr;
    FASTNET_CUDA(cudnnCreate(&handle));
    cudnn_.reset(handle);
  }
  return cudnn_.get();
}

cublasLtHandle_t Libraries::cublas() {
  if (!cublas_) {
    cublasLtHandle_t handle = nullptr;
    FASTNET_CUDA(cublasLtCreate(&handle));
    cublas_.reset(handle);
  }
  return cublas_.get();
}

std::string Libraries::versions() {
  return fmt::format("cuDNN {}, cuBLASLt {}", dotted(cudnnGetVersion()),
                     dotted(cublasLtGetVersion()));
}

}  // namespace fastnet::cuda
