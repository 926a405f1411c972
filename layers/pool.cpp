// pool and globalpool: the largest value, the mean or the sum of each window, cut to the image.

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

// Where the windows lie along each side.
struct Tiling {
  const char* size_key = nullptr;
  int size = 0;
  int stride = 0;
  int start = 0;
  int padding = 0;
  int forced_side = 0;
  Rounding rounding = Rounding::up;
};

Tiling read_tiling(Options& options) {
  const bool original = options.is(Dialect::fastnet);
  const char* const size_key = original ? "poolSize" : "sizeX";
  Tiling tiling{.size_key = size_key,
                .size = options.require<int>(size_key, kWindowSide),
                .stride = options.require<int>("stride", kWindowSide),
                .start = options.get("start", 0, {-kMaxWindowSide, kMaxWindowSide}),
                .padding = options.get("padding", 0, kWindowOffset),
                .forced_side = original ? 0 : options.get("outputsX", 0, kWindowOffset),
                .rounding = read_rounding(options)};
  if (tiling.start != 0 && tiling.padding != 0)
    options.reject("padding", "give either start or padding");
  tiling.start -= tiling.padding;
  return tiling;
}

int64_t output_side(Options& options, const Tiling& t, int length, Shape image) {
  const auto last_is_empty = [&](int64_t count) {
    return t.start + (count - 1) * t.stride >= length;
  };
  int64_t count = window_count(length - t.start + t.padding, t.size, t.stride, t.rounding);
  if (t.padding > 0 && last_is_empty(count)) --count;  // it would see only padding
  if (t.forced_side > 0) count = t.forced_side;
  if (count < 1) {
    options.misfit(t.size_key, fmt::format("windows of {} are too large for its input of {}",
                                           t.size, to_string(image)));
  } else if (t.start + t.size <= 0 || last_is_empty(count)) {
    options.misfit("", fmt::format("a window would be empty, wholly outside its input of {}; "
                                   "change start, stride or {}",
                                   to_string(image), t.forced_side > 0 ? "outputsX" : t.size_key));
  }
  return count;
}

class Pool {
 public:
  Pool(Options& options, Params& /*params*/, Shape in) : image_(read_images(options, {in})[0]) {
    const Tiling t = read_tiling(options);
    pool_ = {read_kind(options),
             {.size = {t.size, t.size},
              .stride = {t.stride, t.stride},
              .padding = {-t.start, -t.start}}};
    const int64_t height = output_side(options, t, image_.height, image_);
    out_ = options.checked_shape(image_.channels, height,
                                 output_side(options, t, image_.width, image_));
  }

  Shape shape() const { return out_; }
  Value forward(Graph& g, Value x) const { return g.pool(g.reshape(x, image_), pool_, out_); }

 private:
  Shape image_;
  op::Pool pool_;
  Shape out_;
};

// One window over the whole image.
class GlobalPool {
 public:
  GlobalPool(Options& options, Params& /*params*/, Shape in)
      : pool_{options.choice("pool", {"avg", "max"}, 0) == 0 ? op::Pool::Kind::average
                                                             : op::Pool::Kind::max,
              {.size = {in.height, in.width}, .stride = {in.height, in.width}}} {}

  static Shape shape(Shape in) { return {in.channels}; }
  Value forward(Graph& g, Value x) const { return g.pool(x, pool_, shape(g.shape(x))); }

 private:
  op::Pool pool_;
};

FASTNET_REGISTER_LAYER("pool", Pool);
FASTNET_REGISTER_LAYER("globalpool", GlobalPool);

}  // namespace
}  // namespace fastnet::layers
