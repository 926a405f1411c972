#include "fastnet/graph/passes/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "fastnet/core/portable.h"

namespace fastnet {

// The largest block goes first, and each takes the lowest gap that is free for its whole life.
MemoryPlan plan_memory(const std::vector<Lifetime>& blocks, bool reuse) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return blocks[i].bytes; });

  MemoryPlan plan{.offsets = std::vector<size_t>(blocks.size())};
  std::vector<std::pair<size_t, size_t>> placed;  // offset and block, by offset
  for (const size_t i : order) {
    const Lifetime& block = blocks[i];
    size_t offset = 0;
    for (const auto& [start, j] : placed) {
      if (reuse && (blocks[j].last < block.first || block.last < blocks[j].first)) continue;
      if (offset + block.bytes <= start) break;
      offset = std::max(offset, round_up(start + blocks[j].bytes, kArenaAlignment));
    }
    const std::pair entry{offset, i};
    placed.insert(std::ranges::upper_bound(placed, entry), entry);
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, round_up(offset + block.bytes, kArenaAlignment));
  }
  return plan;
}

}  // namespace fastnet
