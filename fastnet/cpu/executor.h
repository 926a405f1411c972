#pragma once

#include <memory>

#include "fastnet/graph/backend.h"

namespace fastnet::cpu {

std::unique_ptr<Executor> make_executor(Device& device, int threads, const Program& program,
                                        const CompileOptions& options);

}  // namespace fastnet::cpu
