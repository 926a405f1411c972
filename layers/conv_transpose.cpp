// convtranspose: the gradient of a convolution with respect to its input, used as a layer.

#include <fastnet/layer.h>

#include "layers/geometry.h"
#include "layers/weights.h"

namespace fastnet::layers {
namespace {

class TransposedConvolution {
 public:
  TransposedConvolution(Options& options, Params& params, Shape in) {
    const int filters =
        options.require<int>(options.is(Dialect::fastnet) ? "numFilter" : "filters", kPositive);
    conv_ = {{.size = read_pairs(options, "filterSize", std::nullopt, kWindowSide)[0],
              .stride = read_pairs(options, "stride", 1, kWindowSide)[0],
              .padding = read_pairs(options, "padding", 0, kWindowOffset)[0],
              .dilation = read_pairs(options, "dilation", 1, kWindowSide)[0]},
             read_groups(options, in, 1)};
    const Window& w = conv_.window;
    const Extent extra = read_pairs(options, "outputPadding", 0, kWindowOffset)[0];
    if (extra.height >= w.stride.height || extra.width >= w.stride.width) {
      options.reject("outputPadding", "outputPadding must be below the stride");
    }
    const auto side = [&](int64_t length, int Extent::*axis) {
      return (length - 1) * w.stride.*axis - 2 * w.padding.*axis + span(w, axis) + extra.*axis;
    };
    out_ = options.checked_shape(int64_t{filters} * conv_.groups, side(in.height, &Extent::height),
                                 side(in.width, &Extent::width));
    const ParamInfo matrix{.dims = {in.channels, filters, w.size.height, w.size.width},
                           .rows = in.channels,
                           .row = {filters, w.size.height, w.size.width}};
    weights_ =
        add_weights(options, params, {WeightsRequest::Kind::conv, {matrix}, {out_.channels}});
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    return weights_.total(g, {g.conv_transpose(x, weights_.matrices[0], conv_, out_)});
  }

 private:
  op::Conv conv_;
  Shape out_;
  Weights weights_;
};

FASTNET_REGISTER_LAYER("convtranspose", TransposedConvolution);

}  // namespace
}  // namespace fastnet::layers
