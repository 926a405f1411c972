#pragma once

// What travels between a worker and its slot on one master.
//
// A dense layer's gradient is the product of two factors, its inputs x and its output gradients dy.
// Where those are smaller than the master's rows of the product, they can travel in its place.

#include <optional>
#include <span>
#include <vector>

#include "fastnet/dist/shard.h"
#include "fastnet/graph/program.h"

namespace fastnet::training {

struct Factor {
  Value value;
  Tensor tensor;
  size_t offset = 0;  // in the worker's gradient buffer, behind the gradient
  size_t bytes = 0;
};

struct Factors {
  int param = 0;
  Factor x;
  Factor dy;
};

// Of every dense layer whose factors are smaller than its gradient, in the parameters' order.
std::vector<Factors> find_factors(const Program& program, DType type);
// The size of a gradient buffer with room for them.
size_t bytes_with_factors(const ParamLayout& params, DType type, std::span<const Factors> factors);

// Offsets are in bytes.
struct Move {
  size_t worker_offset = 0;
  size_t slot_offset = 0;
  size_t bytes = 0;
};

struct TransferPlan {
  struct PerBucket {
    Bucket in_shard;  // may be empty
    std::vector<Move> weights;
    std::vector<Move> gradient;
  };

  // Weights go first bucket first. A gradient goes last bucket first, and then its factors.
  std::vector<PerBucket> buckets;
  std::vector<Move> factors;
  size_t weights_bytes = 0;  // of the slot's two buffers
  size_t gradient_bytes = 0;
  // Completes the slot's gradient from its factors. That one buffer is both the program's weights
  // and its gradient.
  std::optional<Program> multiply;

  size_t download_bytes() const;
  size_t upload_bytes() const;
};

TransferPlan make_transfer_plan(const ParamLayout& whole, const dist::Shard& shard,
                                const std::vector<Bucket>& buckets, DType type,
                                std::span<const Factors> factors);

}  // namespace fastnet::training
