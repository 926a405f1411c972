#pragma once

#include <sched.h>

#include <algorithm>
#include <thread>

namespace fastnet {

inline int cores_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace fastnet
