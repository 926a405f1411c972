#pragma once

#include <vector>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

struct Placement {
  Buffer arena;
  std::vector<void*> addresses;  // by tensor
};

// Gives every tensor an address: in the caller's flat buffers, or in one arena.
Placement place_tensors(const Lowering& lowering);

}  // namespace fastnet::cuda
