#pragma once

#include <cstdint>

#include "fastnet/graph/ops.h"

namespace fastnet::cuda {

// The usual max pool has a stride of 2 and windows of 2 or 3. The four pixels of a 2x2 cell then
// lie in the same four windows, so a thread that takes a whole cell does a third of the work.
inline bool halves(const op::Pool& pool) {
  const Window& window = pool.window;
  return pool.chooses() && window.stride == Extent{2, 2} &&
         window.size.height == window.size.width &&
         (window.size.width == 2 || window.size.width == 3) && window.padding.height >= 0 &&
         window.padding.width >= 0;
}

// Of the pool's input. Cells are counted in 32 bits.
inline constexpr int64_t kMostHalvedElements = int64_t{1} << 32;

}  // namespace fastnet::cuda
