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

class Pool {
 public:
  Pool(Options& options, Params& /*params*/, Shape in) : image_(read_images(options, {in})[0]) {
    const bool original = options.is(Dialect::fastnet);
    const char* const size_key = original ? "poolSize" : "sizeX";
    const int size = options.require<int>(size_key, kWindowSide);
    const int stride = options.require<int>("stride", kWindowSide);
    const int start = options.get("start", 0, {-kMaxWindowSide, kMaxWindowSide});
    const int forced_side = original ? 0 : options.get("outputsX", 0, kWindowOffset);
    pool_ = {read_kind(options),
             {.size = {size, size}, .stride = {stride, stride}, .padding = {-start, -start}}};

    const auto side = [&](int length) {
      const int64_t count =
          forced_side > 0 ? forced_side : window_count(length - start, size, stride);
      if (count < 1) {
        options.misfit(size_key, fmt::format("windows of {} are too large for its input of {}",
                                             size, to_string(image_)));
      } else if (start + size <= 0 || start + (count - 1) * stride >= length) {
        options.misfit("", fmt::format("a window would be empty, wholly outside its input of {}; "
                                       "change start, stride or {}",
                                       to_string(image_), forced_side > 0 ? "outputsX" : size_key));
      }
      return count;
    };
    const int64_t height = side(image_.height);
    out_ = options.checked_shape(image_.channels, height, side(image_.width));
  }

  Shape shape() const { return out_; }
  Value forward(Graph& g, Value x) const { return g.pool(g.reshape(x, image_), pool_, out_); }

 private:
  Shape image_;
  op::Pool pool_;
  Shape out_;
};

FASTNET_REGISTER_LAYER("pool", Pool);

}  // namespace
}  // namespace fastnet::layers
