#pragma once

#include <cstddef>
#include <vector>

namespace fastnet {

inline constexpr size_t kArenaAlignment = 512;

// A block of memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  // one per block
  size_t bytes = 0;
};

// Places blocks in one arena. With `reuse`, those that are never alive together may overlap.
MemoryPlan plan_memory(const std::vector<Lifetime>& blocks, bool reuse);

}  // namespace fastnet
