#include "fastnet/cuda/backend.h"

#include <fmt/core.h>

#include "fastnet/cuda/compiler/executor.h"
#include "fastnet/cuda/kernels/update.h"
#include "fastnet/cuda/runtime/device.h"
#include "fastnet/cuda/runtime/libraries.h"

namespace fastnet::cuda {
namespace {

constexpr int kOldestCapability = 80;

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(int gpu) : device_(gpu) {}

  Device& device() override { return device_; }
  bool supports(Precision /*precision*/) const override { return true; }
  std::string libraries() const override { return Libraries::versions(); }

  std::unique_ptr<Executor> compile(const Program& program,
                                    const CompileOptions& options) override {
    return make_executor(device_, libraries_, program, options);
  }

  std::unique_ptr<Updater> make_updater(const ParamLayout& params, Precision precision) override {
    return cuda::make_updater(params, storage_type(precision), &device_, &libraries_);
  }

 private:
  GpuDevice device_;
  Libraries libraries_;
};

}  // namespace

GpuSurvey find_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return {.why_none = driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status)};
  }
  GpuSurvey survey;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    FASTNET_CUDA(cudaGetDeviceProperties(&properties, index));
    int mode = 0;
    FASTNET_CUDA(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index));
    Gpu gpu{.index = index,
            .name = properties.name,
            .total_bytes = properties.totalGlobalMem,
            .capability = properties.major * 10 + properties.minor,
            .exclusive = mode == cudaComputeModeExclusiveProcess};
    for (const char byte : properties.uuid.bytes) {
      gpu.uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    }
    if (gpu.capability >= kOldestCapability) survey.gpus.push_back(gpu);
  }
  if (survey.gpus.empty()) survey.why_none = "no GPU here is sm_80 (Ampere) or newer";
  return survey;
}

size_t free_bytes(int gpu_index) {
  size_t free = 0;
  size_t total = 0;
  // A GPU too full to open has nothing free.
  if (cudaSetDevice(gpu_index) != cudaSuccess || cudaMemGetInfo(&free, &total) != cudaSuccess) {
    cudaGetLastError();
    return 0;
  }
  FASTNET_CUDA(cudaDeviceReset());  // ends only this process's context
  return free;
}

std::unique_ptr<Backend> make_backend(int gpu_index) {
  return std::make_unique<GpuBackend>(gpu_index);
}

}  // namespace fastnet::cuda
