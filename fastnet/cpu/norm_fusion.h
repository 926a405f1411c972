#pragma once

// Rewrites a program so that its batch norms move fewer bytes.
//
// Passes::fuse_norm: a norm applies the activation after it. Its gradient finds the slope again
// from x, so neither the activation's input nor its gradient is stored.
// Passes::share_norm: a norm reads the pieces of a concatenation where they lie, and its gradient
// adds to theirs. A tensor's statistics are taken once, however many norms read it.

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "fastnet/graph/graph.h"

namespace fastnet::cpu {

// For each channel, the sums of a and of a * b over the batch's real rows. They are in double, so
// that a mean far from zero can be taken out afterwards.
struct Moments {
  std::vector<double> plain;
  std::vector<double> product;
};

// What a BatchNorm or BatchNormGrad does beyond what graph/ops.h says of it.
struct NormPlan {
  // Some of x's channels. The numbers are places among the op's inputs or outputs.
  struct Piece {
    size_t x = 0;
    size_t dx = 0;
    std::optional<size_t> earlier_dx;  // which dx is added to
    std::shared_ptr<Moments> moments = std::make_shared<Moments>();
    bool has_moments = false;  // from a norm that runs before
  };

  std::vector<Piece> pieces;
  std::optional<Activation> activation;  // hardtanh, hardswish or silu
};

struct NormPlans {
  std::map<int, NormPlan> by_output;  // the id of the op's first
  std::map<int, Value> overwrites;    // by id, outputs that may take the place of an input

  NormPlan of(const Op& norm) const;
};

NormPlans fuse_norms(Program& program, const Passes& passes);

}  // namespace fastnet::cpu
