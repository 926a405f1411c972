#include "fastnet/dist/placement.h"

#include <algorithm>

#include "fastnet/dist/host_ranks.h"
#include "fastnet/dist/waiting.h"

namespace fastnet::dist {

int place_on_gpu(const Seat& seat, int gpu_count, const std::function<size_t(int)>& free_bytes) {
  // The master is local rank 0 of its node, so the first rank to wrap around shares with it
  // rather than with another worker.
  if (seat.size > 1 || gpu_count == 1) return seat.local_rank % gpu_count;
  int best = 0;
  size_t most = 0;
  for (int gpu = 0; gpu < gpu_count; ++gpu) {
    const size_t bytes = free_bytes(gpu);
    if (bytes <= most) continue;
    best = gpu;
    most = bytes;
  }
  return best;
}

Seat in_rank_order(Seat seat) {
  constexpr double kStartSeconds = 2;
  if (seat.local_size == seat.size) {
    seat.local_rank = seat.rank;
    return seat;
  }
  poll_until(kStartSeconds, [&seat] {
    const std::optional<std::vector<int>> ranks = ranks_alive_on_host();
    if (ranks && std::ssize(*ranks) < seat.local_size) return Poll::idle;
    if (ranks)
      seat.local_rank = static_cast<int>(std::ranges::find(*ranks, seat.rank) - ranks->begin());
    return Poll::done;
  });
  return seat;
}

}  // namespace fastnet::dist
