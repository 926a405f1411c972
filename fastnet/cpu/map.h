#pragma once

// Runs a user's functor on the CPU.

#include <cstdint>
#include <functional>

#include "fastnet/graph/kernel.h"

namespace fastnet::cpu {

// Covers 0..count-1 with calls body(begin, end), on the back end's threads. `body` must not throw.
void for_each_range(int64_t count, const std::function<void(int64_t, int64_t)>& body);

// Calls body(i) for every i below `count`, in any order.
template <class Body>
void map(int64_t count, const Body& body) {
  for_each_range(count, [&body](int64_t begin, int64_t end) {
    const Body own = body;  // a copy that no store can alias stays in registers
    for (int64_t i = begin; i < end; ++i) own(i);
  });
}

// Calls `call` with a value of the compute type.
template <class Call>
void with_compute_type(const KernelArgs& args, const Call& call) {
  if (args.type == DType::f64) return call(double{});
  call(float{});
}

}  // namespace fastnet::cpu
