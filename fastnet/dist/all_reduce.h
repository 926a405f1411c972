#pragma once

#include <memory>

#include "fastnet/core/all_reduce.h"

namespace fastnet::dist {

// Through MPI, in fp32 and in host memory, which every MPI can do. `gradient` is a flat buffer of
// `params` in the compute type `type`.
std::unique_ptr<AllReduce> make_mpi_all_reduce(Device& device, const ParamLayout& params,
                                               DType type, void* gradient);

}  // namespace fastnet::dist
