#pragma once

// The ranks of synchronous training agree on NCCL or MPI, and on the number of buckets.

#include <string>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/coordinator.h"
#include "fastnet/cuda/runtime/nccl.h"
#include "fastnet/strategy/replica.h"

namespace fastnet::training {

struct AllReduceChoice {
  int buckets = 1;
  std::string nccl_id;  // empty means MPI

  std::string transport() const { return nccl_id.empty() ? "host" : "nccl"; }
  // The device and the layout must outlive the result.
  Replica::MakeAllReduce factory(Device& device, const ParamLayout& params, Precision precision,
                                 const cuda::NcclPatience& patience = {}) const;
};

// Rank 0's side, and another rank's. Both block.
AllReduceChoice choose_all_reduce(cluster::Coordinator& coordinator, const Device& device,
                                  const JobSpec& spec, Precision precision);
AllReduceChoice choose_all_reduce(cluster::Client& client);

cuda::NcclPatience patience_of(cluster::Coordinator& coordinator);
cuda::NcclPatience patience_of(cluster::Client& client, const JobSpec& spec);

}  // namespace fastnet::training
