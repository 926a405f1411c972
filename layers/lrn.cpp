// rnorm, cnorm and cmrnorm: y = x * (k + scale * the mean of the squares in a window)^-pow.
// The mean is over the whole window, even where an edge cuts it.

#include <fastnet/layer.h>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

using NormKind = op::Lrn::Kind;

float read_offset(Options& keys) {
  if (keys.is(Dialect::fastnet)) {
    if (keys.has("minDiv"))
      keys.warn("minDiv", "minDiv has no effect: fastnet's dialect fixes it at 2");
    keys.get("minDiv", 0.0F);
    return 2;
  }
  const float offset = keys.get("minDiv", 1.0F);
  if (offset <= 0) keys.reject("minDiv", "minDiv must be above 0");
  return offset;
}

template <NormKind kKind>
class Norm {
 public:
  Norm(Options& options, Params& /*params*/, Shape in) : image_(read_images(options, {in})[0]) {
    Options keys = options.tunable();
    const int size = options.require<int>("size", kWindowSide);
    const int window = kKind == NormKind::channels ? size : size * size;
    const bool blocked = kKind == NormKind::channels && options.get("blocked", false);
    norm_ = {.kind = blocked ? NormKind::channel_blocks : kKind,
             .size = size,
             .scale = keys.require<float>("scale", {.min = 0}) / static_cast<float>(window),
             .power = keys.require<float>("pow"),
             .offset = read_offset(keys)};
  }

  Shape shape() const { return image_; }
  Value forward(Graph& g, Value x) const { return g.norm(g.reshape(x, image_), norm_); }

 private:
  Shape image_;
  op::Lrn norm_;
};

FASTNET_REGISTER_LAYER("rnorm", Norm<NormKind::spatial>);
FASTNET_REGISTER_LAYER("cnorm", Norm<NormKind::contrast>);
FASTNET_REGISTER_LAYER("cmrnorm", Norm<NormKind::channels>);

}  // namespace
}  // namespace fastnet::layers
