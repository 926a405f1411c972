#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include <string>

#include "fastnet/cuda/runtime/handles.h"

namespace fastnet::cuda {

void check(cudnnStatus_t status, const char* call);
void check(cublasStatus_t status, const char* call);

// NVIDIA's libraries, each started on first use: a master that only updates needs neither.
class Libraries {
 public:
  cudnnHandle_t cudnn();
  cublasLtHandle_t cublas();
  static std::string versions();

 private:
  Owner<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owner<cublasLtHandle_t, cublasLtDestroy> cublas_;
};

}  // namespace fastnet::cuda
