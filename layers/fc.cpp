// fc: y = b + the sum over the inputs of W x. x is a whole input, or each pixel's channels.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include "layers/geometry.h"
#include "layers/weights.h"

namespace fastnet::layers {
namespace {

class FullyConnected {
 public:
  FullyConnected(Options& options, Params& params, const Shapes& in) {
    const bool original = options.is(Dialect::fastnet);
    const int outputs = options.require<int>(original ? "outputSize" : "outputs", kPositive);
    if (original) dropout_ = nn::read_dropout(options, "dropRate");
    per_pixel_ = options.get("perPixel", false);
    out_ = per_pixel_ ? options.checked_shape(outputs, in[0].height, in[0].width) : Shape{outputs};

    WeightsRequest request{.kind = WeightsRequest::Kind::fc, .bias = {outputs}};
    for (const Shape x : in) {
      if (per_pixel_ && (x.height != in[0].height || x.width != in[0].width)) {
        options.misfit("inputs", fmt::format("perPixel needs images of one size, not {} and {}",
                                             to_string(in[0]), to_string(x)));
      }
      const Shape row = per_pixel_ ? Shape{x.channels} : x;
      request.matrices.push_back({.dims = {outputs, row.size()}, .rows = outputs, .row = row});
    }
    weights_ = add_weights(options, params, std::move(request));
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, const Values& xs) const {
    Values terms;
    for (size_t i = 0; i < xs.size(); ++i) {
      const Param w = weights_.matrices[i];
      terms.push_back(per_pixel_ ? g.conv(xs[i], w, {}, out_) : g.dense(xs[i], w));
    }
    return dropout_(g, weights_.total(g, terms));
  }

 private:
  bool per_pixel_ = false;
  Shape out_;
  nn::Dropout dropout_;
  Weights weights_;
};

FASTNET_REGISTER_LAYER("fc", FullyConnected);

}  // namespace
}  // namespace fastnet::layers
