#pragma once

// The vector loops that the evaluator's instructions run on a tile.

#include <cstdint>

#include "fastnet/graph/ops.h"

namespace fastnet::cpu {

// y[i] = fn(a[i], b[i], c[i]). Arguments that `fn` does not take are not read.
void apply(op::Expr::Fn fn, int64_t count, const float* a, const float* b, const float* c,
           float* y);

// Repeats each of x's `pixels` values `channels` times.
void spread(const float* x, int64_t pixels, int64_t channels, float* y);

// Combines each pixel's channels into one value.
void reduce_channels(op::Reduce::Kind kind, const float* x, int64_t pixels, int64_t channels,
                     float* y);

// Combines every pixel into the `channels` totals.
void accumulate(op::Reduce::Kind kind, const float* x, int64_t pixels, int64_t channels,
                double* totals);

// One example of an op::Copy, whose output has `size` elements.
void strided_copy(const op::Copy& copy, const float* x, int64_t size, float* y);

template <class T>
T combine(op::Reduce::Kind kind, T total, T term) {
  if (kind == op::Reduce::Kind::sum) return total + term;
  return term > total || __builtin_isnan(term) ? term : total;
}

}  // namespace fastnet::cpu
