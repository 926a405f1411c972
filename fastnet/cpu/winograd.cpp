// 3x3 and 5x5 convolutions by Winograd's method, with 4 and 6.25 times fewer multiplications.
//
// The output is cut into tiles of 4x4 pixels. Each tile's inputs, and each filter, are transformed
// to a square of points. At each point the convolution is one matrix product, of tiles by channels
// and channels by filters. Its results are transformed back.

#include <algorithm>
#include <array>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/minimal_filter.h"
#include "fastnet/cpu/multiply.h"
#include "fastnet/cpu/partial_sums.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

using Pass = Product::Pass;

constexpr int kSide = MinimalFilter<3>::kOutputs;  // of a tile

// Cells that lie `step` apart.
struct Cells {
  float* first = nullptr;
  int64_t step = 0;

  float* operator()(int cell) const { return first + cell * step; }
};

struct Images {
  float* data = nullptr;
  Shape shape;
};

// A line more than is needed. Otherwise what lies a power of two apart would share a cache set.
int64_t padded(int64_t floats) { return floats + kLanes; }

template <int Taps>
class Winograd {
 public:
  // The input's gradient is a convolution too: of dy, with the filters flipped.
  Winograd(const Product& product, Context& context)
      : pass_(product.pass),
        groups_(product.conv.groups),
        padding_(product.conv.window.padding),
        in_{context.floats(product.x), context.shape(product.x)},
        out_{context.floats(product.y), context.shape(product.y)},
        w_(context.floats(product.w)) {
    if (pass_ == Pass::input_grad) {
      std::swap(in_, out_);
      padding_ = {Taps - 1 - padding_.height, Taps - 1 - padding_.width};
    }
    depth_ = in_.shape.channels / groups_;
    filters_ = out_.shape.channels / groups_;
    grid_ = {ceil_div(out_.shape.height, kSide), ceil_div(out_.shape.width, kSide)};
    tiles_ = context.program[product.x].rows * grid_.height * grid_.width;
    zeros_.resize(std::max(in_.shape.channels, out_.shape.channels));
    plan_blocks(WorkspacePlan(context));
  }

  void operator()() const {
    if (pass_ != Pass::weight_grad) transform_filters();
    const auto run = [this](Share tiles) {
      for (int64_t first = tiles.begin; first < tiles.end; first += block_size_) {
        const Share block{tiles.part, first, std::min(first + block_size_, tiles.end)};
        pass_ == Pass::weight_grad ? add_filter_gradients(block, first > tiles.begin)
                                   : convolve(block);
      }
    };
    if (teams_ == 1) {
      run({0, 0, tiles_});
    } else {
      parallel_for(tiles_, run);
    }
    if (pass_ == Pass::weight_grad) restore_filter_gradients();
  }

 private:
  using Filter = MinimalFilter<Taps>;
  static constexpr int kPoints = Filter::kPoints * Filter::kPoints;

  // If the transformed filters fit in a core's cache, each thread works alone, on a few tiles at a
  // time. Otherwise all work as one team, on enough tiles to repay fetching the filters.
  void plan_blocks(WorkspacePlan workspace) {
    constexpr int64_t kCachedFloats = 160 << 10;
    point_step_ = padded(out_.shape.channels * depth_);
    const bool cached = kPoints * point_step_ <= kCachedFloats && tiles_ >= thread_count();
    teams_ = cached ? thread_count() : 1;
    const int64_t largest_block = cached ? 24 : 256;
    block_size_ = ceil_div(tiles_, ceil_div(tiles_, largest_block));
    in_step_ = padded(kPoints * in_.shape.channels);
    out_step_ = padded(kPoints * out_.shape.channels);
    in_points_ = workspace.take(block_size_ * in_step_, teams_);
    out_points_ = workspace.take(block_size_ * out_step_, teams_);
    filter_points_ = workspace.take(kPoints * point_step_, pass_ == Pass::weight_grad ? teams_ : 1);
    spare_ = workspace.take(std::max<int64_t>(kLanes * Taps * Taps * filters_, out_.shape.channels),
                            thread_count());
  }

  // Side x Side pixels, from `padding` before a tile's corner. Any outside the image is `outside`.
  template <int Side, class Float>
  auto pixels(const Images& images, int64_t tile, Extent padding, Float* outside) const {
    const Shape shape = images.shape;
    const int left = static_cast<int>(tile % grid_.width) * kSide - padding.width;
    const int top = static_cast<int>(tile / grid_.width % grid_.height) * kSide - padding.height;
    float* image = images.data + tile / grid_.width / grid_.height * shape.size();
    std::array<Float*, size_t{Side} * Side> cells;
    for (int i = 0; i < Side; ++i) {
      for (int j = 0; j < Side; ++j) {
        const bool inside =
            top + i >= 0 && top + i < shape.height && left + j >= 0 && left + j < shape.width;
        cells[i * Side + j] = inside ? image + shape.index(0, top + i, left + j) : outside;
      }
    }
    return cells;
  }

  Cells in_points(Share block, int64_t tile) const {
    return {in_points_.data(block.part) + (tile - block.begin) * in_step_, in_.shape.channels};
  }
  Cells out_points(Share block, int64_t tile) const {
    return {out_points_.data(block.part) + (tile - block.begin) * out_step_, out_.shape.channels};
  }

  template <class Body>
  static void for_each_tile(Share block, Body body) {
    parallel_for(block.end - block.begin, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) body(block.begin + i, share.part);
    });
  }

  // Calls body(inputs, filters, outputs) with the matrices of each point and group.
  template <class Body>
  void for_each_product(Share block, float* filters, Body body) const {
    parallel_for(kPoints * groups_, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        body(in_points_.data(block.part) + i * depth_,
             filters + i / groups_ * point_step_ + i % groups_ * depth_ * filters_,
             out_points_.data(block.part) + i * filters_);
      }
    });
  }

  void transform_input(Share block, int64_t tile) const {
    const auto cells = pixels<Filter::kPoints>(in_, tile, padding_, zeros_.data());
    transform_square<Filter::kInput>(
        in_.shape.channels, [&](int i) { return cells[i]; }, in_points(block, tile));
  }

  // Each point gets a matrix with a row for each input channel.
  void transform_filters() const {
    constexpr int kTaps = Taps * Taps;
    parallel_for(in_.shape.channels / kLanes, [this](Share share) {
      float* spare = spare_.data(share.part);
      for (int64_t c = share.begin * kLanes; c < share.end * kLanes; ++c) {
        Cells taps{w_ + (c * kTaps + kTaps - 1) * filters_, -filters_};
        if (pass_ == Pass::forward) {
          // The weights have channels last, but here the filters must be.
          const float* group = w_ + c / depth_ * filters_ * kTaps * depth_ + c % depth_;
          for (int tap = 0; tap < kTaps && c % kLanes == 0; ++tap) {
            transpose(filters_, kLanes, group + tap * depth_, kTaps * depth_,
                      spare + tap * filters_, kTaps * filters_);
          }
          taps = {spare + c % kLanes * kTaps * filters_, filters_};
        }
        transform_square<Filter::kFilter>(filters_, taps,
                                          Cells{filter_points_.data() + c * filters_, point_step_});
      }
    });
  }

  void convolve(Share block) const {
    for_each_tile(block, [&](int64_t tile, int /*part*/) { transform_input(block, tile); });
    const Multiplication product{.rows = block.end - block.begin,
                                 .columns = filters_,
                                 .depth = depth_,
                                 .a_row_step = in_step_,
                                 .b_depth_step = filters_,
                                 .c_row_step = out_step_};
    for_each_product(block, filter_points_.data(), [&](float* in, float* filters, float* out) {
      multiply(product, in, filters, out);
    });
    for_each_tile(block, [&](int64_t tile, int part) {
      const auto cells = pixels<kSide>(out_, tile, {0, 0}, spare_.data(block.part + part));
      transform_square<Filter::kOutputBack>(out_.shape.channels, out_points(block, tile),
                                            [&](int i) { return cells[i]; });
    });
  }

  // Here each point's matrix has a row for each filter.
  void add_filter_gradients(Share block, bool to_earlier) const {
    for_each_tile(block, [&](int64_t tile, int /*part*/) {
      transform_input(block, tile);
      const auto cells = pixels<kSide>(out_, tile, {0, 0}, zeros_.data());
      transform_square<Filter::kOutput>(
          out_.shape.channels, [&](int i) { return cells[i]; }, out_points(block, tile));
    });
    const Multiplication product{.rows = filters_,
                                 .columns = depth_,
                                 .depth = block.end - block.begin,
                                 .a_row_step = 1,
                                 .a_depth_step = out_step_,
                                 .b_depth_step = in_step_,
                                 .c_row_step = depth_,
                                 .add_to_c = to_earlier};
    for_each_product(
        block, filter_points_.data(block.part),
        [&](float* in, float* filters, float* out) { multiply(product, out, in, filters); });
  }

  void restore_filter_gradients() const {
    float* total = filter_points_.data();
    for (int team = 1; team < teams_; ++team)
      add_to(total, filter_points_.data(team), kPoints * point_step_);
    parallel_for(out_.shape.channels, [&](Share share) {
      for (int64_t k = share.begin; k < share.end; ++k) {
        transform_square<Filter::kFilterBack>(depth_, Cells{total + k * depth_, point_step_},
                                              Cells{w_ + k * Taps * Taps * depth_, depth_});
      }
    });
  }

  Pass pass_;
  int64_t groups_;
  Extent padding_;
  Images in_;
  Images out_;
  float* w_;
  int64_t depth_ = 0;  // this and the next count within a group
  int64_t filters_ = 0;
  Extent grid_;  // the tiles of one image
  int64_t tiles_ = 0;
  std::vector<float> zeros_;

  int teams_ = 1;
  int64_t block_size_ = 0;  // in tiles
  int64_t in_step_ = 0;     // this and the next go from tile to tile
  int64_t out_step_ = 0;
  int64_t point_step_ = 0;
  WorkspacePlan::Array in_points_;      // tile, point, channel
  WorkspacePlan::Array out_points_;     // tile, point, filter
  WorkspacePlan::Array filter_points_;  // a matrix for each point
  WorkspacePlan::Array spare_;  // per thread: transposed filters, or outputs beyond the image
};

}  // namespace

bool suits_winograd(const Product& product, const Program& program) {
  const auto& [size, stride, padding, dilation] = product.conv.window;
  const Shape in = program[product.x].shape;
  const Shape out = program[product.y].shape;
  const int unit = kLanes * product.conv.groups;
  if ((size != Extent{3, 3} && size != Extent{5, 5}) || stride != Extent{} ||
      dilation != Extent{} || product.conv.local || in.channels % unit != 0 ||
      out.channels % unit != 0) {
    return false;
  }
  // Tiles overhang a small image, and transforming the filters costs as much as some 30 tiles.
  const int64_t batch = program[product.x].rows;
  const int64_t tiles = batch * ceil_div(out.height, kSide) * ceil_div(out.width, kSide);
  const int64_t points = kSide + size.height - 1;
  return points * points * (tiles + 30) * 4 <
         batch * out.positions() * size.height * size.width * 3;
}

Job make_winograd_job(const Product& product, Context& context) {
  if (product.conv.window.size.height == 3) return Winograd<3>(product, context);
  return Winograd<5>(product, context);
}

}  // namespace fastnet::cpu
