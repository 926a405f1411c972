#include "fastnet/strategy/buckets.h"

#include <algorithm>

namespace fastnet::training {

using dist::Transport;

int bucket_count(const JobSpec& spec, Precision precision, std::span<const dist::RankInfo> ranks,
                 Transport slowest) {
  if (spec.options.buckets > 0) return static_cast<int>(spec.options.buckets);
  return choose_buckets(spec.network.params().bytes(storage_type(precision)), ranks, slowest);
}

int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, Transport slowest) {
  constexpr size_t kLargeBytes = size_t{16} << 20;
  constexpr int kOverlapping = 4;
  const dist::RankInfo& master = ranks.front();
  const bool one_device = std::ranges::all_of(
      ranks, [&master](const dist::RankInfo& rank) { return rank.shares_device_with(master); });
  if (bytes < kLargeBytes || (one_device && !master.on_gpu())) return 1;
  // A single process overlaps the update of the large late layers with the next forward pass.
  if (ranks.size() == 1) return 2;
  // Processes take turns on a GPU and pay for every turn, so there is nothing to overlap.
  return one_device && slowest != Transport::host ? 1 : kOverlapping;
}

}  // namespace fastnet::training
