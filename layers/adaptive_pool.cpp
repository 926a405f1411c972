// globalpool, adaptivepool and channelpool: pools whose windows follow from the input's shape.

#include <fastnet/layer.h>

#include <limits>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

using PoolKind = op::Pool::Kind;

PoolKind read_average_or_max(Options& options) {
  return options.choice("pool", {"avg", "max"}, 0) == 0 ? PoolKind::average : PoolKind::max;
}

// Windows of one size that tile the image.
Value pool_tiles(Graph& g, Value x, PoolKind kind, Shape out) {
  const Extent tile{g.shape(x).height / out.height, g.shape(x).width / out.width};
  return g.pool(x, {kind, {.size = tile, .stride = tile}}, out);
}

class GlobalPool {
 public:
  GlobalPool(Options& options, Params& /*params*/, Shape /*in*/)
      : kind_(read_average_or_max(options)) {}

  static Shape shape(Shape in) { return {in.channels}; }
  Value forward(Graph& g, Value x) const { return pool_tiles(g, x, kind_, shape(g.shape(x))); }

 private:
  PoolKind kind_;
};

class AdaptivePool {
 public:
  AdaptivePool(Options& options, Params& /*params*/, Shape in)
      : kind_(read_average_or_max(options)) {
    const Extent size = read_pairs(options, "size", std::nullopt, kWindowSide)[0];
    out_ = options.checked_shape(in.channels, size.height, size.width);
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    const Shape in = g.shape(x);
    if (in == out_) return x;
    if (in.height % out_.height == 0 && in.width % out_.width == 0) {
      return pool_tiles(g, x, kind_, out_);
    }
    const auto turned = [](const nn::Array& a) {
      return transpose(a, nn::Axes::height, nn::Axes::width);
    };
    return turned(pool_rows(turned(pool_rows({g, x}, out_.height)), out_.width));
  }

 private:
  // Output row i covers the rows from floor(i * inputs / outputs) up to the ceiling for i + 1.
  nn::Array pool_rows(const nn::Array& x, int outputs) const {
    const auto [channels, inputs, width] = x.shape();
    const nn::Array rows = view(x, {width * channels, 1, inputs});
    const nn::Array i = nn::arange(x.graph(), nn::Axes::height, outputs);
    const nn::Array j = nn::arange(x.graph(), nn::Axes::width, inputs);
    const nn::Array covers = ((j + 1) * outputs > i * inputs) * (j * outputs < (i + 1) * inputs);
    const nn::Array y =
        kind_ == PoolKind::max
            ? amax(where(covers, rows, std::numeric_limits<float>::lowest() / 2), nn::Axes::width)
            : sum(rows * covers, nn::Axes::width) / sum(covers, nn::Axes::width);
    return view(y, {channels, outputs, width});
  }

  PoolKind kind_;
  Shape out_;
};

class ChannelPool {
 public:
  ChannelPool(Options& options, Params& /*params*/, Shape /*in*/)
      : kind_(read_average_or_max(options)) {}

  static Shape shape(Shape in) { return {1, in.height, in.width}; }

  Value forward(Graph& g, Value x) const {
    return (kind_ == PoolKind::max ? nn::amax : nn::mean)({g, x}, nn::Axes::channels);
  }

 private:
  PoolKind kind_;
};

FASTNET_REGISTER_LAYER("globalpool", GlobalPool);
FASTNET_REGISTER_LAYER("adaptivepool", AdaptivePool);
FASTNET_REGISTER_LAYER("channelpool", ChannelPool);

}  // namespace
}  // namespace fastnet::layers
