// eltsum and eltmax join inputs of equal length. The result has the first one's shape.

#include <fastnet/layer.h>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

class ElementwiseSum {
 public:
  ElementwiseSum(Options& options, Params& /*params*/, const Shapes& in)
      : coefficients_(options.tunable().get_each("coeffs", 1.0F)) {
    require_equal_lengths(options, in);
  }

  Value forward(Graph& g, const Values& xs) const { return g.sum(xs, coefficients_); }

 private:
  std::vector<float> coefficients_;
};

class ElementwiseMax {
 public:
  static constexpr int kMinInputs = 2;

  ElementwiseMax(Options& options, Params& /*params*/, const Shapes& in) {
    require_equal_lengths(options, in);
  }

  static Value forward(Graph& g, const Values& xs) {
    Value y = xs[0];
    for (const Value x : std::span(xs).subspan(1)) y = g.max(y, x);
    return y;
  }
};

FASTNET_REGISTER_LAYER("eltsum", ElementwiseSum);
FASTNET_REGISTER_LAYER("eltmax", ElementwiseMax);

}  // namespace
}  // namespace fastnet::layers
