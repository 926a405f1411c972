#include "fastnet/dist/placement.h"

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

}  // namespace fastnet::dist
