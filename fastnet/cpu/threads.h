#pragma once

#include <cstdint>
#include <functional>

namespace fastnet::cpu {

// While it lives, our kernels and oneDNN's use `count` threads, which treat denormal numbers as
// zero. Decaying weights and dead units produce many, and each would cost some 100 cycles.
class ThreadScope {
 public:
  explicit ThreadScope(int count);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  int previous_count_;
  uint64_t previous_mode_;
};

int thread_count();  // of the innermost ThreadScope

// One thread's share of a loop. `part` is below thread_count(), and no two shares have the same.
struct Share {
  int part = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// Splits [0, count) evenly, and the same way every time, so that sums keep their order.
// Empty shares are run too. What `body` throws is thrown again here. Within another such loop it
// runs the whole as part 0.
void parallel_for(int64_t count, const std::function<void(Share)>& body);

}  // namespace fastnet::cpu
