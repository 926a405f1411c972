// Layer norm (Ba et al., 2016) over each pixel's channels. Its gradient is derived.

#include <fastnet/layer.h>
using namespace fastnet;

struct LayerNorm {
  LayerNorm(Options& options, Params& params, Shape in)
      : epsilon(options.get("epsilon", 1e-5F)),
        weight(params.add_bias("weight", {in.channels}, constant(1))),
        bias(params.add_bias("bias", {in.channels}, constant(0))) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    const nn::Array centred = x - mean(x, nn::Axes::channels);
    return centred * rsqrt(mean(square(centred), nn::Axes::channels) + epsilon) * weight + bias;
  }

  float epsilon;
  Param weight, bias;
};
FASTNET_REGISTER_LAYER("layer_norm", LayerNorm);
