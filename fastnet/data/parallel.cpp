#include "fastnet/data/parallel.h"

#include <sched.h>

#include <algorithm>
#include <future>
#include <vector>

namespace fastnet::data {

int thread_count(int requested) {
  if (requested > 0) return requested;
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
}

void parallel_for(size_t count, int threads, const std::function<void(size_t, size_t)>& body) {
  const size_t pieces = std::min<size_t>(count, thread_count(threads));
  std::vector<std::future<void>> running;
  running.reserve(pieces);
  for (size_t i = 0; i < pieces; ++i) {
    running.push_back(
        std::async(std::launch::async, body, count * i / pieces, count * (i + 1) / pieces));
  }
  for (auto& piece : running) piece.get();
}

}  // namespace fastnet::data
