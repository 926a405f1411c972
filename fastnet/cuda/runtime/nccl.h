#pragma once

// NCCL, loaded when first asked for. This header needs no CUDA, and works in a build without it.

#include <functional>
#include <memory>
#include <string>

#include "fastnet/core/all_reduce.h"

namespace fastnet::cuda {

// Why NCCL cannot be used in this process. Empty if it can.
std::string nccl_obstacle();

// NCCL's calls wait for the other ranks, and have no deadline.
struct NcclPatience {
  // Returns once `done` is true, or throws if the group will never be complete.
  std::function<void(const std::function<bool()>& done)> wait_for_group;
  double stall_seconds = 600;  // that a sum may keep the host blocked
};

struct NcclGroup {
  std::string id;  // from one rank's make_nccl_id()
  int rank = 0;
  int size = 1;
  NcclPatience patience;
};

std::string make_nccl_id();
// Blocks until every rank of the group has called it, each with a GPU of its own.
std::unique_ptr<AllReduce> make_nccl_all_reduce(Device& device, const ParamLayout& params,
                                                DType type, void* gradient, const NcclGroup& group);

}  // namespace fastnet::cuda
