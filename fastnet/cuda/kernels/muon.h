#pragma once

#include <memory>
#include <vector>

#include "fastnet/core/device.h"
#include "fastnet/core/param_layout.h"
#include "fastnet/cuda/kernels/newton_schulz.h"
#include "fastnet/graph/update.h"

namespace fastnet::cuda {

// Muon's update of the matrices in one bucket. Blocks of one shape share their GEMMs, whichever
// matrices they are from. It has memory of its own, since buckets are updated side by side.
class MuonUpdate {
 public:
  // Neighbouring blocks of one matrix that have one shape.
  struct Run {
    size_t param = 0;
    int64_t offset = 0;  // in the flat buffer
    int64_t blocks = 0;
    int64_t rows = 0;
    int64_t columns = 0;
    bool renormalize = false;
    // Where its blocks lie in the GEMMs' memory, padded with zeros.
    int64_t pitch = 0;
    int64_t padded_size = 0;
    void* x = nullptr;
    void* result = nullptr;
    float* partial_sums = nullptr;
  };

  MuonUpdate(Device& device, Libraries& libraries, const ParamLayout& params, Bucket bucket,
             DType type);

  // Changes the weights and the momentum, but not the working copy.
  void apply(const Update& update, const std::vector<op::Hyperparameters>& all,
             cudaStream_t stream) const;

 private:
  struct Group {
    std::unique_ptr<NewtonSchulzBatch> iteration;
    NewtonSchulzBatch::Memory memory;
    int steps = 0;
  };

  // A group's GEMMs are small and wait for each other, so the groups run side by side in a graph.
  OwnedGraph capture_iterations() const;

  DType type_;
  std::vector<Run> runs_;
  std::vector<Group> groups_;
  std::vector<Buffer> memory_;
  OwnedGraph iterations_;
};

}  // namespace fastnet::cuda
