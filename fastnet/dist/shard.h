#pragma once

// How several masters divide the parameters.

#include <span>
#include <vector>

#include "fastnet/core/param_layout.h"

namespace fastnet::dist {

// One master's share: whole rows of some parameters, laid out as a small network of its own, so
// that an optimizer needs to know nothing of the rest.
struct Shard {
  struct Slice {
    int param = 0;  // of the whole layout
    int64_t first_row = 0;
    int64_t whole_offset = 0;  // where it starts in the whole flat buffer
  };

  ParamLayout params;
  std::vector<Slice> slices;  // one for each of `params`

  // Between a whole flat buffer and the shard's. Both have their state, or neither has.
  void extract(std::span<const float> whole, std::span<float> part) const;
  void insert(std::span<const float> part, std::span<float> whole) const;
};

// Large tensors are cut evenly between blocks of rows, and small ones go whole to the lightest
// shard. One master's shard is the whole layout. Throws an InputError if a master would get
// nothing.
std::vector<Shard> make_shards(const ParamLayout& whole, int masters);

}  // namespace fastnet::dist
