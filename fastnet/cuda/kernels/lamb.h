#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/core/param_layout.h"
#include "fastnet/graph/update.h"

namespace fastnet::cuda {

// LAMB's update, in two passes over its tensors: one for the moments and the norms, one to step.
class LambUpdate {
 public:
  LambUpdate(Device& device, ParamLayout params, DType type);

  // Changes the weights and the moments in the bucket, but not the working copy.
  void apply(const Update& update, const std::vector<op::Hyperparameters>& all, Bucket bucket,
             cudaStream_t stream) const;

 private:
  ParamLayout params_;
  DType type_;
  std::vector<int> first_chunks_;  // by parameter, and then the end
  Buffer partial_sums_;            // two for each chunk
};

}  // namespace fastnet::cuda
