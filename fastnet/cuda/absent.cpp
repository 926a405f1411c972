// Stands in for the GPU back end in a build without CUDA.

#include "fastnet/core/error.h"
#include "fastnet/cuda/backend.h"
#include "fastnet/cuda/runtime/nccl.h"

namespace fastnet::cuda {
namespace {
constexpr const char* kWhy = "this fastnet was built without CUDA; put nvcc on PATH and rebuild";
}

GpuSurvey find_gpus() { return {.gpus = {}, .why_none = kWhy}; }

size_t free_bytes(int /*gpu_index*/) { throw InputError(kWhy); }

std::unique_ptr<Backend> make_backend(int /*gpu_index*/) { throw InputError(kWhy); }

std::optional<size_t> precompile(Program /*program*/, const CompileOptions& /*options*/,
                                 int /*capability*/, int /*multiprocessors*/,
                                 const std::string& /*cache*/) {
  return std::nullopt;
}

std::string nccl_obstacle() { return kWhy; }

std::string make_nccl_id() { throw InputError(kWhy); }

std::unique_ptr<AllReduce> make_nccl_all_reduce(Device& /*device*/, const ParamLayout& /*params*/,
                                                DType /*type*/, void* /*gradient*/,
                                                const NcclGroup& /*group*/) {
  throw InputError(kWhy);
}

}  // namespace fastnet::cuda
