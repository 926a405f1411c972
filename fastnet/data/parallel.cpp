#include "fastnet/data/parallel.h"

#include <algorithm>
#include <future>
#include <vector>

#include "fastnet/core/cores.h"

namespace fastnet::data {

int thread_count(int requested) { return requested > 0 ? requested : cores_in_affinity_mask(); }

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
