// prelu (He et al., 2015): a leaky ReLU that learns its slopes.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class ParametricRelu {
 public:
  ParametricRelu(Options& options, Params& params, Shape in)
      : slope_(params.add_bias("weight", {options.get("shared", false) ? 1 : in.channels},
                               constant(options.get("initScale", 0.25F)))) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    return where(x > 0, x, slope_ * x);
  }

 private:
  Param slope_;
};

FASTNET_REGISTER_LAYER("prelu", ParametricRelu);

}  // namespace
}  // namespace fastnet::layers
