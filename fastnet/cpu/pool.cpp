#include <algorithm>
#include <array>
#include <cmath>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"

namespace fastnet::cpu {
namespace {

using PoolKind = op::Pool::Kind;

// The part of a window that lies inside the image.
struct CutWindow {
  int64_t corner = 0;  // where its first pixel starts in the image
  int first_tap = 0;   // that pixel's number as a choice
  int height = 0;
  int width = 0;
};

struct Geometry {
  op::Pool pool;
  Shape image;
  Shape pooled;

  CutWindow cut(int i, int j) const {
    const auto& [size, stride, padding, dilation] = pool.window;
    const int top = i * stride.height - padding.height;
    const int left = j * stride.width - padding.width;
    const int row = std::max(top, 0);
    const int column = std::max(left, 0);
    return {image.index(0, row, column), (row - top) * size.width + column - left,
            std::min(top + size.height, image.height) - row,
            std::min(left + size.width, image.width) - column};
  }

  // Calls visit(width, out, window) for each block of channels of each output pixel. `out` is
  // where the block starts in the output, and the window's corner is moved to its first channel.
  template <class Visit>
  void for_each_window(Visit visit) const {
    vectorised([*this, visit](auto /*lanes*/) {
      for (int i = 0; i < pooled.height; ++i) {
        for (int j = 0; j < pooled.width; ++j) {
          const CutWindow window = cut(i, j);
          for_each_block(image.channels, [&](auto width, int64_t c) {
            CutWindow moved = window;
            moved.corner += c;
            visit(width, pooled.index(0, i, j) + c, moved);
          });
        }
      }
    });
  }

  // Calls visit(in, tap) for each pixel of the window.
  template <class Visit>
  void for_each_tap(const CutWindow& window, Visit visit) const {
    for (int u = 0; u < window.height; ++u) {
      for (int v = 0; v < window.width; ++v) {
        visit(window.corner + image.index(0, u, v),
              window.first_tap + u * pool.window.size.width + v);
      }
    }
  }

  float weight(const CutWindow& window) const {
    return pool.kind == PoolKind::average ? 1 / static_cast<float>(window.height * window.width)
                                          : 1;
  }
};

void sum_pool(Geometry geometry, const float* x, float* y) {
  geometry.for_each_window([=](auto width, int64_t out, const CutWindow& window) {
    std::array<float, width> sum{};
    geometry.for_each_tap(window, [&](int64_t in, int /*tap*/) {
      for_each_lane(width, [&](int64_t c) { sum[c] += x[in + c]; });
    });
    const float weight = geometry.weight(window);
    for_each_lane(width, [&](int64_t c) { y[out + c] = weight * sum[c]; });
  });
}

void sum_pool_grad(Geometry geometry, const float* dy, float* dx) {
  std::fill_n(dx, geometry.image.size(), 0.0F);
  geometry.for_each_window([=](auto width, int64_t out, const CutWindow& window) {
    const float weight = geometry.weight(window);
    geometry.for_each_tap(window, [&](int64_t in, int /*tap*/) {
      for_each_lane(width, [&](int64_t c) { dx[in + c] += weight * dy[out + c]; });
    });
  });
}

// `choices` may be null.
template <bool kByMagnitude, class Choice>
void max_pool(Geometry geometry, const float* x, float* y, Choice* choices) {
  geometry.for_each_window([=](auto width, int64_t out, const CutWindow& window) {
    std::array<float, width> best{};
    std::array<int32_t, width> choice{};
    for_each_lane(width, [&](int64_t c) {
      best[c] = x[window.corner + c];
      choice[c] = window.first_tap;
    });
    geometry.for_each_tap(window, [&](int64_t in, int tap) {
      for_each_lane(width, [&](int64_t c) {
        const float value = x[in + c];
        const bool wins = kByMagnitude ? std::abs(value) > std::abs(best[c]) : value > best[c];
        // Written as plain selections, these two would become branches around masked stores.
        best[c] = (wins ? value : best[c]) + 0.0F;
        choice[c] = std::max(choice[c], tap * wins);
      });
    });
    for_each_lane(width, [&](int64_t c) { y[out + c] = best[c]; });
    if (choices == nullptr) return;
    for_each_lane(width, [&](int64_t c) { choices[out + c] = static_cast<Choice>(choice[c]); });
  });
}

template <class Choice>
void max_pool_grad(Geometry geometry, const float* dy, const Choice* choices, float* dx) {
  std::fill_n(dx, geometry.image.size(), 0.0F);
  geometry.for_each_window([=](auto width, int64_t out, const CutWindow& window) {
    std::array<float, width> gradient{};
    std::array<int32_t, width> choice{};
    for_each_lane(width, [&](int64_t c) { gradient[c] = dy[out + c]; });
    for_each_lane(width, [&](int64_t c) { choice[c] = choices[out + c]; });
    geometry.for_each_tap(window, [&](int64_t in, int tap) {
      for_each_lane(width, [&](int64_t c) {
        const float share = gradient[c];
        dx[in + c] += choice[c] == tap ? share : 0;
      });
    });
  });
}

template <class Choice>
Stage max_pool_stage(const Geometry& geometry, bool keeps_choices) {
  return {[=](const Row& row) {
    Choice* choices = keeps_choices ? row.out<Choice>(1) : nullptr;
    if (geometry.pool.kind == PoolKind::max_abs) {
      max_pool<true>(geometry, row.in(0), row.out(), choices);
    } else {
      max_pool<false>(geometry, row.in(0), row.out(), choices);
    }
  }};
}

template <class Choice>
Stage max_pool_grad_stage(const Geometry& geometry) {
  return {
      [=](const Row& row) { max_pool_grad(geometry, row.in(0), row.in<Choice>(1), row.out()); }};
}

bool is_integer(const Site& site, Value choices) {
  return site.context.program[choices].element == Tensor::Element::integer;
}

}  // namespace

Stage make_stage(const op::Pool& pool, const Site& site) {
  const Geometry geometry{pool, site.in_shape(), site.out_shape()};
  if (!pool.chooses()) return {[=](const Row& row) { sum_pool(geometry, row.in(0), row.out()); }};
  if (is_integer(site, site.op.outputs.back())) return max_pool_stage<int32_t>(geometry, true);
  return max_pool_stage<uint8_t>(geometry, site.op.outputs.size() > 1);
}

Stage make_stage(const op::PoolGrad& grad, const Site& site) {
  const Geometry geometry{grad.pool, site.out_shape(), site.in_shape()};
  if (!grad.pool.chooses()) {
    return {[=](const Row& row) { sum_pool_grad(geometry, row.in(0), row.out()); }};
  }
  return is_integer(site, site.op.inputs[1]) ? max_pool_grad_stage<int32_t>(geometry)
                                             : max_pool_grad_stage<uint8_t>(geometry);
}

}  // namespace fastnet::cpu
