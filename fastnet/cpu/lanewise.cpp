#include "fastnet/cpu/lanewise.h"

#include <algorithm>
#include <cmath>

#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/vector_math.h"

namespace fastnet::cpu {
namespace {

using Kind = op::Reduce::Kind;

// The last two dimensions are one kernel, since the last is often short.
template <bool kAdds>
void copy_from(const op::Copy& copy, size_t d, const float* x, float* y) {
  const size_t last = copy.sizes.size() - 1;
  if (d + 1 < last) {
    for (int64_t i = 0; i < copy.sizes[d]; ++i) {
      copy_from<kAdds>(copy, d + 1, x + i * copy.from.strides[d], y + i * copy.to.strides[d]);
    }
    return;
  }
  vectorised([=, runs = d < last ? copy.sizes[d] : 1, count = copy.sizes[last],
              from_pitch = copy.from.strides[d], to_pitch = copy.to.strides[d],
              from = copy.from.strides[last], to = copy.to.strides[last]](auto /*lanes*/) {
    for (int64_t run = 0; run < runs; ++run) {
      const auto move = [in = x + run * from_pitch, out = y + run * to_pitch](
                            int64_t i, int64_t j) { out[j] = kAdds ? out[j] + in[i] : in[i]; };
      if (from == 1 && to == 1) {
        for_each_lane(count, [=](int64_t i) { move(i, i); });
      } else {
        for (int64_t i = 0; i < count; ++i) move(i * from, i * to);
      }
    }
  });
}

}  // namespace

void apply(op::Expr::Fn fn, int64_t count, const float* a, const float* b, const float* c,
           float* y) {
  using Fn = op::Expr::Fn;
  const auto each = [=](auto value) { vector_loop(count, [=](int64_t i) { y[i] = value(i); }); };
  switch (fn) {
    case Fn::constant:
    case Fn::input:
    case Fn::coordinate:
    case Fn::batch_count: return;
    case Fn::negate: return each([=](int64_t i) { return -a[i]; });
    case Fn::abs: return each([=](int64_t i) { return std::abs(a[i]); });
    case Fn::floor: return each([=](int64_t i) { return std::floor(a[i]); });
    case Fn::exp: return each([=](int64_t i) { return expf(a[i]); });
    case Fn::log: return each([=](int64_t i) { return logf(a[i]); });
    case Fn::log1p: return each([=](int64_t i) { return log1pf(a[i]); });
    case Fn::sqrt: return each([=](int64_t i) { return std::sqrt(a[i]); });
    case Fn::rsqrt: return each([=](int64_t i) { return 1 / std::sqrt(a[i]); });
    case Fn::tanh: return each([=](int64_t i) { return tanhf(a[i]); });
    case Fn::sigmoid: return each([=](int64_t i) { return 1 / (1 + expf(-a[i])); });
    case Fn::erf: return each([=](int64_t i) { return erff(a[i]); });
    case Fn::add: return each([=](int64_t i) { return a[i] + b[i]; });
    case Fn::subtract: return each([=](int64_t i) { return a[i] - b[i]; });
    case Fn::multiply: return each([=](int64_t i) { return a[i] * b[i]; });
    case Fn::divide: return each([=](int64_t i) { return a[i] / b[i]; });
    case Fn::pow: return each([=](int64_t i) { return powf(a[i], b[i]); });
    case Fn::less: return each([=](int64_t i) { return a[i] < b[i] ? 1.0F : 0.0F; });
    case Fn::less_equal: return each([=](int64_t i) { return a[i] <= b[i] ? 1.0F : 0.0F; });
    case Fn::equal: return each([=](int64_t i) { return a[i] == b[i] ? 1.0F : 0.0F; });
    case Fn::where:
      return each([=](int64_t i) {
        const float yes = b[i];
        const float no = c[i];
        return a[i] != 0 ? yes : no;
      });
  }
}

void spread(const float* x, int64_t pixels, int64_t channels, float* y) {
  vectorised([=](auto /*lanes*/) {
    for (int64_t p = 0; p < pixels; ++p) {
      for_each_lane(channels,
                    [out = y + p * channels, value = x[p]](int64_t c) { out[c] = value; });
    }
  });
}

void reduce_channels(Kind kind, const float* x, int64_t pixels, int64_t channels, float* y) {
  vectorised([=](auto /*lanes*/) {
    for (int64_t p = 0; p < pixels; ++p) {
      const float* terms = x + p * channels;
      float total = kind == Kind::sum ? 0 : terms[0];
      if (kind == Kind::sum) {
#pragma omp simd reduction(+ : total)
        for (int64_t c = 0; c < channels; ++c) total += terms[c];
      } else {
        for (int64_t c = 1; c < channels; ++c) total = combine(Kind::max, total, terms[c]);
      }
      y[p] = total;
    }
  });
}

void accumulate(Kind kind, const float* x, int64_t pixels, int64_t channels, double* totals) {
  vectorised([=](auto /*lanes*/) {
    for (const float* terms = x; terms < x + pixels * channels; terms += channels) {
      if (kind == Kind::sum) {
        for_each_lane(channels, [=](int64_t c) { totals[c] += terms[c]; });
      } else {
        for_each_lane(channels, [=](int64_t c) {
          totals[c] = combine<double>(Kind::max, totals[c], terms[c]);
        });
      }
    }
  });
}

void strided_copy(const op::Copy& copy, const float* x, int64_t size, float* y) {
  int64_t count = 1;
  for (const int64_t each : copy.sizes) count *= each;
  const bool adds = std::ranges::count(copy.to.strides, 0) > 0;
  if (adds || count < size) std::fill_n(y, size, 0.0F);
  (adds ? copy_from<true> : copy_from<false>)(copy, 0, x + copy.from.offset, y + copy.to.offset);
}

}  // namespace fastnet::cpu
