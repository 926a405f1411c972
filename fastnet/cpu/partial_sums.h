#pragma once

#include <algorithm>

#include "fastnet/cpu/context.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {

inline void add_to(float* total, const float* term, int64_t size) {
  vector_loop(size, [=](int64_t i) { total[i] += term[i]; });
}

// An array that every thread adds to. Each has a copy, and the copies are added in a fixed order.
class PartialSums {
 public:
  PartialSums(WorkspacePlan& workspace, int64_t size)
      : size_(size), parts_(thread_count()), copies_(workspace.take(size, parts_)) {}

  void clear() const { std::fill(of(0), of(parts_), 0.0F); }
  float* of(int part) const { return copies_.data(part); }

  // Call it once, when all threads are done.
  const float* total() const {
    for (int part = 1; part < parts_; ++part) add_to(of(0), of(part), size_);
    return of(0);
  }

 private:
  int64_t size_;
  int parts_;
  WorkspacePlan::Array copies_;
};

}  // namespace fastnet::cpu
