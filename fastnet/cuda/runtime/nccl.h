#pragma once

// NCCL, loaded when first asked for. This header needs no CUDA, and works in a build without it.

#include <memory>
#include <string>

#include "fastnet/core/all_reduce.h"

namespace fastnet::cuda {

// Why NCCL cannot be used in this process. Empty if it can.
std::string nccl_obstacle();

struct NcclGroup {
  std::string id;  // from one rank's make_nccl_id()
  int rank = 0;
  int size = 1;
};

std::string make_nccl_id();
// Blocks until every rank of the group has called it, each with a GPU of its own.
std::unique_ptr<AllReduce> make_nccl_all_reduce(Device& device, const ParamLayout& params,
                                                DType type, void* gradient, const NcclGroup& group);

}  // namespace fastnet::cuda
