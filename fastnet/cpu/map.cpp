#include "fastnet/cpu/map.h"

#include <algorithm>

namespace fastnet::cpu {

void for_each_range(int64_t count, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kRange = 2048;
#pragma omp parallel for if (count > kRange)
  for (int64_t begin = 0; begin < count; begin += kRange)
    body(begin, std::min(begin + kRange, count));
}

}  // namespace fastnet::cpu
