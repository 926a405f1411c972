// fc: y = b + the sum over the inputs of W x.

#include <fastnet/layer.h>

#include "layers/geometry.h"
#include "layers/weights.h"

namespace fastnet::layers {
namespace {

class FullyConnected {
 public:
  FullyConnected(Options& options, Params& params, const Shapes& in) {
    const bool original = options.is(Dialect::fastnet);
    outputs_ = options.require<int>(original ? "outputSize" : "outputs", kPositive);
    if (original) dropout_ = nn::read_dropout(options, "dropRate");

    WeightsRequest request{.kind = WeightsRequest::Kind::fc, .bias = {outputs_}};
    for (const Shape x : in) {
      request.matrices.push_back({.dims = {outputs_, x.size()}, .rows = outputs_, .row = x});
    }
    weights_ = add_weights(options, params, std::move(request));
  }

  Shape shape() const { return {outputs_}; }

  Value forward(Graph& g, const Values& xs) const {
    Values terms;
    for (size_t i = 0; i < xs.size(); ++i) terms.push_back(g.dense(xs[i], weights_.matrices[i]));
    return dropout_(g, weights_.total(g, terms));
  }

 private:
  int outputs_ = 0;
  nn::Dropout dropout_;
  Weights weights_;
};

FASTNET_REGISTER_LAYER("fc", FullyConnected);

}  // namespace
}  // namespace fastnet::layers
