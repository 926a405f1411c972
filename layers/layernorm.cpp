// layernorm (Ba et al., 2016): y = weight * (x - mean) / sqrt(variance + epsilon) + bias, with the
// mean and variance of each pixel's channels.

#include <fastnet/layer.h>

#include "layers/affine.h"

namespace fastnet::layers {
namespace {

class LayerNorm {
 public:
  LayerNorm(Options& options, Params& params, Shape in)
      : epsilon_(options.get("epsilon", 1e-5F, {.min = 1e-12})), affine_(options, params, in) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    const nn::Array centred = x - mean(x, nn::Axes::channels);
    return affine_(centred * rsqrt(mean(square(centred), nn::Axes::channels) + epsilon_));
  }

 private:
  float epsilon_;
  Affine affine_;
};

FASTNET_REGISTER_LAYER("layernorm", LayerNorm);

}  // namespace
}  // namespace fastnet::layers
