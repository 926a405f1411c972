#pragma once

#include <memory>

#include "fastnet/cuda/runtime/device.h"
#include "fastnet/graph/backend.h"

namespace fastnet::cuda {

class Libraries;

std::unique_ptr<Executor> make_executor(GpuDevice& device, Libraries& libraries,
                                        const Program& program, const CompileOptions& options);

}  // namespace fastnet::cuda
