// layerscale (Touvron et al., 2021): y = weight * x. A small first weight starts a residual block
// near the identity.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class LayerScale {
 public:
  LayerScale(Options& options, Params& params, Shape in) {
    const int count = options.get("shared", false) ? 1 : in.channels;
    const std::vector<Params::Dims> forms{{count}, {count, 1, 1}, {1, count, 1, 1}};
    const Params::Dims& dims = forms[options.choice("weightDims", {"1", "3", "4"}, 0)];
    weight_ = params.add_bias("weight", dims, constant(options.get("initScale", 1e-6F)));
  }

  Value forward(Graph& g, Value x) const { return nn::Array(g, x) * weight_; }

 private:
  Param weight_;
};

FASTNET_REGISTER_LAYER("layerscale", LayerScale);

}  // namespace
}  // namespace fastnet::layers
