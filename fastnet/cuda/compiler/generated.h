#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/runtime/nvrtc.h"

namespace fastnet::cuda {

// A program's generated kernels. They are compiled together, and equal ones once.
class GeneratedKernels {
 public:
  // Adds the launches of a task that is_loop(). They can run once load() has returned.
  void lower(Lowering& lowering, const Task& task);
  void load(const GpuDevice& device) const;

 private:
  std::map<std::string, std::shared_ptr<std::optional<LoadedKernel>>> by_source_;
};

}  // namespace fastnet::cuda
