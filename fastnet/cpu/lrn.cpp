// With S for the sum over each element's window, and S' for its transpose:
//
//   d = x, or x - S(x) / count for the contrast kind
//   base = offset + scale * S(d^2)
//   y = x * base^-power
//   dd = -2 * scale * power * d * S'(dy * y / base)
//   dx = dy * base^-power + dd, less S'(dd / count) for the contrast kind

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

using NormKind = op::Lrn::Kind;

// One axis of an example: `lines` runs of `length` places, each of `stride` floats.
struct Axis {
  int64_t lines = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

// Sums from `before` places back to `after` places on, cut at the ends of each line.
void slide(Axis axis, int64_t before, int64_t after, const float* x, float* y) {
  const int64_t size = axis.length * axis.stride;
  std::copy_n(x, axis.lines * size, y);
  for (int64_t step = -std::min(before, axis.length); step <= std::min(after, axis.length);
       ++step) {
    if (step == 0) continue;
    vectorised([=, shift = step * axis.stride](auto /*lanes*/) {
      for (int64_t line = 0; line < axis.lines; ++line) {
        const int64_t first = line * size + std::max<int64_t>(-shift, 0);
        for_each_lane(size - std::abs(shift),
                      [=](int64_t i) { y[first + i] += x[first + shift + i]; });
      }
    });
  }
}

void sum_blocks(Shape shape, int size, const float* x, float* y) {
  for (int64_t pixel = 0; pixel < shape.size(); pixel += shape.channels) {
    for (int c = 0; c < shape.channels; c += size) {
      const float* block = x + pixel + c;
      const int count = std::min(size, shape.channels - c);
      std::fill_n(y + pixel + c, count, std::accumulate(block, block + count, 0.0F));
    }
  }
}

class Normaliser {
 public:
  Normaliser(const op::Lrn& norm, const Site& site)
      : norm_(norm), shape_(site.in_shape()), size_(shape_.size()) {
    for (auto* array : {&spare_, &centred_, &terms_, &base_, &factor_}) {
      *array = site.workspace.take(size_, thread_count());
    }
    if (norm.kind != NormKind::contrast) return;
    const auto count = [&](int position, int length) {
      const int first = position - norm.size / 2;
      return static_cast<float>(std::min(first + norm.size, length) - std::max(first, 0));
    };
    for (int i = 0; i < shape_.height; ++i) {
      for (int j = 0; j < shape_.width; ++j) {
        counts_.insert(counts_.end(), shape_.channels,
                       count(i, shape_.height) * count(j, shape_.width));
      }
    }
  }

  void forward(const float* x, float* y, int part) const {
    find_factor(centre(x, part), part);
    const float* factor = factor_.data(part);
    vector_loop(size_, [=](int64_t i) { y[i] = x[i] * factor[i]; });
  }

  void backward(const float* dy, const float* x, float* dx, int part) const {
    const float* d = centre(x, part);
    find_factor(d, part);
    const float* factor = factor_.data(part);
    float* base = base_.data(part);
    float* terms = terms_.data(part);
    vector_loop(size_, [=](int64_t i) { terms[i] = dy[i] * x[i] * factor[i] / base[i]; });
    float* sums = base;
    sum_windows(terms, sums, /*transposed=*/true, part);
    const float gain = -2 * norm_.scale * norm_.power;
    vector_loop(size_, [=](int64_t i) { dx[i] = dy[i] * factor[i] + gain * d[i] * sums[i]; });
    if (norm_.kind != NormKind::contrast) return;

    const float* counts = counts_.data();
    vector_loop(size_, [=](int64_t i) { terms[i] = gain * d[i] * sums[i] / counts[i]; });
    sum_windows(terms, sums, /*transposed=*/true, part);
    vector_loop(size_, [=](int64_t i) { dx[i] -= sums[i]; });
  }

 private:
  void sum_windows(const float* x, float* y, bool transposed, int part) const {
    int before = norm_.size / 2;
    int after = norm_.size - 1 - before;
    if (transposed) std::swap(before, after);
    const auto [channels, height, width] = shape_;
    if (norm_.kind == NormKind::channel_blocks) {
      sum_blocks(shape_, norm_.size, x, y);
    } else if (norm_.kind == NormKind::channels) {
      slide({shape_.positions(), channels, 1}, before, after, x, y);
    } else {
      slide({height, width, channels}, before, after, x, spare_.data(part));
      slide({1, height, int64_t{width} * channels}, before, after, spare_.data(part), y);
    }
  }

  const float* centre(const float* x, int part) const {
    if (norm_.kind != NormKind::contrast) return x;
    float* d = centred_.data(part);
    const float* counts = counts_.data();
    sum_windows(x, d, /*transposed=*/false, part);
    vector_loop(size_, [=](int64_t i) { d[i] = x[i] - d[i] / counts[i]; });
    return d;
  }

  // Fills base_ and factor_, which is base^-power.
  void find_factor(const float* d, int part) const {
    float* squares = terms_.data(part);
    float* base = base_.data(part);
    float* factor = factor_.data(part);
    vector_loop(size_, [=](int64_t i) { squares[i] = d[i] * d[i]; });
    sum_windows(squares, base, /*transposed=*/false, part);
    const auto raise = [&](auto power) {
      vector_loop(size_, [=, scale = norm_.scale, offset = norm_.offset](int64_t i) {
        base[i] = offset + scale * base[i];
        factor[i] = power(base[i]);
      });
    };
    // Nearly every network uses one of two powers, which square roots give far sooner than pow().
    if (norm_.power == 0.75F) {
      raise([](float b) { return 1 / std::sqrt(b * std::sqrt(b)); });
    } else if (norm_.power == 0.5F) {
      raise([](float b) { return 1 / std::sqrt(b); });
    } else {
      raise([power = norm_.power](float b) { return std::pow(b, -power); });
    }
  }

  op::Lrn norm_;
  Shape shape_;
  int64_t size_;
  std::vector<float> counts_;  // the pixels in each element's cut window
  WorkspacePlan::Array spare_;
  WorkspacePlan::Array centred_;
  WorkspacePlan::Array terms_;
  WorkspacePlan::Array base_;
  WorkspacePlan::Array factor_;
};

}  // namespace

Stage make_stage(const op::Lrn& norm, const Site& site) {
  return {[normaliser = Normaliser(norm, site)](const Row& row) {
    normaliser.forward(row.in(0), row.out(), row.part);
  }};
}

Stage make_stage(const op::LrnGrad& grad, const Site& site) {
  return {[normaliser = Normaliser(grad.norm, site)](const Row& row) {
    normaliser.backward(row.in(0), row.in(1), row.out(), row.part);
  }};
}

}  // namespace fastnet::cpu
