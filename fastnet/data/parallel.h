#pragma once

#include <cstddef>
#include <functional>

namespace fastnet::data {

// `requested`, or for 0 the number of cores in the affinity mask.
int thread_count(int requested);

// Calls body(begin, end) on pieces that cover [0, count), and rethrows a piece's exception.
void parallel_for(size_t count, int threads, const std::function<void(size_t, size_t)>& body);

}  // namespace fastnet::data
