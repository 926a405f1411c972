// pool: the largest value, the mean or the sum of each window, cut to the image.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include <array>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

op::Pool::Kind read_kind(Options& options) {
  using Kind = op::Pool::Kind;
  constexpr std::array kKinds{Kind::max, Kind::average, Kind::max_abs};
  const bool original = options.is(Dialect::fastnet);
  const Kind kind = kKinds[options.choice("pool", {"max", "avg", "maxabs"}, original ? 0 : -1)];
  if (original || !options.get("sum", false)) return kind;
  if (kind == Kind::average) return Kind::sum;
  options.warn("sum", "sum has no effect unless pool=avg");
  return kind;
}

// Where the windows lie along one side.
struct Side {
  int length = 0;
  int size = 0;
  int stride = 0;
  int start = 0;
  int padding_after = 0;
};

struct Tiling {
  const char* size_key = nullptr;
  Side rows;
  Side columns;
  int forced_side = 0;
  Rounding rounding = Rounding::up;
};

Tiling read_tiling(Options& options, Shape image) {
  const bool original = options.is(Dialect::fastnet);
  const char* const size_key = original ? "poolSize" : "sizeX";
  const Extent size = read_pairs(options, size_key, std::nullopt, kWindowSide)[0];
  const Extent stride = read_pairs(options, "stride", std::nullopt, kWindowSide)[0];
  int start = options.get("start", 0, {-kMaxWindowSide, kMaxWindowSide});
  const Padding padding = read_padding(options, {image}, {{size, stride}})[0];
  // Files for cuda-convnet2, which reads only start, may say the same thing twice.
  if (padding.before == Extent{-start, -start}) start = 0;
  if (start != 0 && padding.after != Extent{0, 0}) {
    options.reject("padding", "give either start or padding");
  }
  const auto side = [&](int length, int Extent::*axis) {
    return Side{length, size.*axis, stride.*axis, start - padding.before.*axis,
                padding.after.*axis};
  };
  const Rounding rounding = read_rounding(options);
  return {size_key, side(image.height, &Extent::height), side(image.width, &Extent::width),
          original ? 0 : options.get("outputsX", 0, kWindowOffset),
          padding.same ? Rounding::down : rounding};
}

int64_t output_side(Options& options, const Tiling& t, const Side& s, Shape image) {
  const auto last_is_empty = [&](int64_t count) {
    return s.start + (count - 1) * s.stride >= s.length;
  };
  int64_t count = window_count(s.length - s.start + s.padding_after, s.size, s.stride, t.rounding);
  // PyTorch leaves out a window that would start past the image.
  if (options.has("padding") && s.start <= 0 && last_is_empty(count)) --count;
  if (t.forced_side > 0) count = t.forced_side;
  if (count < 1) {
    options.misfit(t.size_key, fmt::format("windows of {} are too large for its input of {}",
                                           s.size, to_string(image)));
  } else if (s.start + s.size <= 0 || last_is_empty(count)) {
    options.misfit("", fmt::format("a window would be empty, wholly outside its input of {}; "
                                   "change start, stride or {}",
                                   to_string(image), t.forced_side > 0 ? "outputsX" : t.size_key));
  }
  return count;
}

// How much of each of `count` windows lies on the image or its padding.
nn::Array padded_sizes(Graph& g, const Side& s, nn::Axes axis, int count) {
  return minimum(s.size,
                 s.length + s.padding_after - s.start - nn::arange(g, axis, count) * s.stride);
}

class Pool {
 public:
  Pool(Options& options, Params& /*params*/, Shape in)
      : image_(read_images(options, {in})[0]),
        tiling_(read_tiling(options, image_)),
        kind_(read_kind(options)),
        counts_padding_(options.get("countPadding", false) && kind_ == op::Pool::Kind::average &&
                        tiling_.rows.padding_after + tiling_.columns.padding_after > 0) {
    const int64_t height = output_side(options, tiling_, tiling_.rows, image_);
    out_ = options.checked_shape(image_.channels, height,
                                 output_side(options, tiling_, tiling_.columns, image_));
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    const Side& rows = tiling_.rows;
    const Side& columns = tiling_.columns;
    const Window window{.size = {rows.size, columns.size},
                        .stride = {rows.stride, columns.stride},
                        .padding = {-rows.start, -columns.start}};
    const Value y =
        g.pool(g.reshape(x, image_), {counts_padding_ ? op::Pool::Kind::sum : kind_, window}, out_);
    if (!counts_padding_) return y;
    return y / (padded_sizes(g, rows, nn::Axes::height, out_.height) *
                padded_sizes(g, columns, nn::Axes::width, out_.width));
  }

 private:
  Shape image_;
  Tiling tiling_;
  op::Pool::Kind kind_;
  bool counts_padding_;
  Shape out_;
};

FASTNET_REGISTER_LAYER("pool", Pool);

}  // namespace
}  // namespace fastnet::layers
