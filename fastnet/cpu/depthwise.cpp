// A convolution with one filter for each channel. A vector holds neighbouring channels, and a few
// pixels of a row are computed together, so that each weight is loaded once for all of them.
//
// Such a tile first lists the pixels under each of its taps, with zeros for those outside the
// image. So one kernel serves every size, stride and dilation, and the input's gradient too.

#include <algorithm>
#include <array>
#include <span>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/multiply.h"
#include "fastnet/cpu/partial_sums.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

constexpr int kTilePixels = 4;
constexpr int kOutside = -1;

// Along one axis, which source each tap of a target reads. Targets are y's pixels and sources x's,
// or the other way round for the input's gradient.
struct DepthwiseAxis {
  Window window;
  int Extent::*axis = nullptr;
  int sources = 0;
  int targets = 0;
  bool backward = false;

  int taps() const { return window.size.*axis; }
  // Targets this far apart use the same taps.
  int period() const { return backward ? window.stride.*axis : 1; }

  int source(int target, int tap) const {
    const int stride = window.stride.*axis;
    const int shift = tap * window.dilation.*axis - window.padding.*axis;
    if (backward && (target - shift) % stride != 0) return kOutside;
    const int place = backward ? (target - shift) / stride : target * stride + shift;
    return place >= 0 && place < sources ? place : kOutside;
  }
};

// Some targets of one axis, and the taps that reach a source from any of them.
struct Strip {
  struct Tap {
    int number = 0;
    std::array<int, kTilePixels> sources{};
  };
  std::array<int, kTilePixels> targets{};
  std::vector<Tap> taps;
};

Strip strip_from(const DepthwiseAxis& axis, int first, int count) {
  Strip strip;
  for (int p = 0; p < kTilePixels; ++p) {
    const int target = first + p * axis.period();
    strip.targets[p] = p < count && target < axis.targets ? target : kOutside;
  }
  for (int number = 0; number < axis.taps(); ++number) {
    Strip::Tap tap{number};
    std::ranges::transform(strip.targets, tap.sources.begin(), [&](int target) {
      return target == kOutside ? kOutside : axis.source(target, number);
    });
    if (std::ranges::max(tap.sources) != kOutside) strip.taps.push_back(tap);
  }
  return strip;
}

std::vector<Strip> strips_of(const DepthwiseAxis& axis, int count) {
  std::vector<Strip> strips;
  for (int start = 0; start < axis.targets; start += count * axis.period()) {
    for (int first = start; first < std::min(start + axis.period(), axis.targets); ++first) {
      strips.push_back(strip_from(axis, first, count));
    }
  }
  return strips;
}

struct TileTap {
  float* weights = nullptr;  // or their gradients
  std::array<const float*, kTilePixels> sources{};
};

// Computes, or for the weights' gradient reads, Vectors vectors of each target from channel c on.
template <bool kWeightGrad, int Lanes, int Vectors>
void convolve_tile(std::span<const TileTap> taps, const std::array<float*, kTilePixels>& targets,
                   int64_t c) {
  std::array<std::array<Vector<Lanes>, Vectors>, kTilePixels> y{};
  const auto for_each_vector = [&](auto visit) {
#pragma GCC unroll 8
    for (int i = 0; i < kTilePixels * Vectors; ++i) visit(i / Vectors, i % Vectors);
  };
  if (kWeightGrad)
    for_each_vector([&](int p, int v) { load(y[p][v], targets[p] + c + v * Lanes); });
  for (const TileTap& tap : taps) {
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      Vector<Lanes> w;
      load(w, tap.weights + c + v * Lanes);
#pragma GCC unroll 4
      for (int p = 0; p < kTilePixels; ++p) {
        Vector<Lanes> x;
        load(x, tap.sources[p] + c + v * Lanes);
        if constexpr (kWeightGrad) {
          w += x * y[p][v];
        } else {
          y[p][v] += x * w;
        }
      }
      if (kWeightGrad) store(w, tap.weights + c + v * Lanes);
    }
  }
  if (!kWeightGrad)
    for_each_vector([&](int p, int v) { store(y[p][v], targets[p] + c + v * Lanes); });
}

// Fetches an image in order, some rows ahead of a kernel whose own reads jump about too much for
// the processor to foresee.
class Lookahead {
 public:
  Lookahead(const float* image, Shape shape, int rows, int64_t steps)
      : next_(image + shape.index(0, rows, 0)), step_(ceil_div(shape.size(), steps)) {}

  void advance() {
    for (int64_t i = 0; i < step_; i += kLanes) __builtin_prefetch(next_ + i, 0, 2);
    next_ += step_;
  }

 private:
  const float* next_;
  int64_t step_;
};

class DepthwiseConv {
 public:
  DepthwiseConv(const Window& window, Shape source, Shape target, bool backward)
      : source_(source),
        target_(target),
        size_(window.size),
        rows_(strips_of({window, &Extent::height, source.height, target.height, backward}, 1)),
        columns_(
            strips_of({window, &Extent::width, source.width, target.width, backward}, kTilePixels)),
        zeros_(source.channels) {}

  // `weights` has the channels last.
  template <bool kWeightGrad>
  void run(const float* source, float* weights, float* target) const {
    std::vector<TileTap> taps(static_cast<size_t>(size_.height) * size_.width);
    std::vector<float> beyond(target_.channels);  // stands for the targets past a row's end
    vectorised([&, channels = int64_t{target_.channels}](auto lanes) {
      const int64_t steps =
          std::ssize(rows_) * std::ssize(columns_) * std::max<int64_t>(channels / (2 * lanes), 1);
      Lookahead next_source(source, source_, size_.height, steps);
      Lookahead next_target(target, target_, 1, steps);
      for (const Strip& row : rows_) {
        for (const Strip& tile : columns_) {
          const std::span<const TileTap> used = list_taps(row, tile, source, weights, taps);
          std::array<float*, kTilePixels> targets{};
          std::ranges::transform(tile.targets, targets.begin(), [&](int j) {
            return j == kOutside ? beyond.data() : target + target_.index(0, row.targets[0], j);
          });
          int64_t c = 0;
          for (; c + 2 * lanes <= channels; c += 2 * lanes) {
            next_source.advance();
            next_target.advance();
            convolve_tile<kWeightGrad, lanes, 2>(used, targets, c);
          }
          constexpr int kShort = std::min<int>(lanes, 8);
          for (; c + kShort <= channels; c += kShort) {
            convolve_tile<kWeightGrad, kShort, 1>(used, targets, c);
          }
          for (; c < channels; ++c) convolve_tile<kWeightGrad, 1, 1>(used, targets, c);
        }
      }
    });
  }

 private:
  std::span<TileTap> list_taps(const Strip& row, const Strip& tile, const float* source,
                               float* weights, std::span<TileTap> room) const {
    const int64_t channels = source_.channels;
    TileTap* next = room.data();
    for (const Strip::Tap& down : row.taps) {
      const float* line = source + source_.index(0, down.sources[0], 0);
      for (const Strip::Tap& across : tile.taps) {
        next->weights = weights + (down.number * size_.width + across.number) * channels;
        std::ranges::transform(across.sources, next->sources.begin(), [&](int j) {
          return j == kOutside ? zeros_.data() : line + j * channels;
        });
        ++next;
      }
    }
    return {room.data(), next};
  }

  Shape source_;
  Shape target_;
  Extent size_;
  std::vector<Strip> rows_;  // of one target each
  std::vector<Strip> columns_;
  std::vector<float> zeros_;
};

}  // namespace

bool is_depthwise(const Product& product, const Program& program) {
  const int groups = product.conv.groups;
  return groups > 1 && !product.conv.local && program[product.x].shape.channels == groups &&
         program[product.y].shape.channels == groups;
}

Stage make_depthwise_stage(const Product& product, const Site& site) {
  const Window& window = product.conv.window;
  const Shape in = site.context.shape(product.x);
  const Shape out = site.context.shape(product.y);
  const int64_t channels = in.channels;
  const int64_t taps = int64_t{window.size.height} * window.size.width;
  float* w = site.context.floats(product.w);

  if (product.pass == Product::Pass::weight_grad) {
    const PartialSums sums(site.workspace, taps * channels);
    const auto add = [sums, conv = DepthwiseConv(window, in, out, false)](const Row& row) {
      conv.run<true>(row.in(0), sums.of(row.part), static_cast<float*>(row.inputs[1]));
    };
    return {.run = add,
            .before = [=] { sums.clear(); },
            .after = [=] { transpose(taps, channels, sums.total(), channels, w, taps); }};
  }
  const auto by_tap = site.workspace.take(taps * channels);
  const DepthwiseConv conv = product.pass == Product::Pass::forward
                                 ? DepthwiseConv(window, in, out, false)
                                 : DepthwiseConv(window, out, in, true);
  return {.run = [=](const Row& row) { conv.run<false>(row.in(0), by_tap.data(), row.out()); },
          .before = [=] { transpose(channels, taps, w, taps, by_tap.data(), channels); }};
}

}  // namespace fastnet::cpu
