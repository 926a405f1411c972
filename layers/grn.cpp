// grn, global response norm (Woo et al., 2023): channels compete by their L2 norms over the pixels.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class GlobalResponseNorm {
 public:
  GlobalResponseNorm(Options& options, Params& params, Shape in)
      : epsilon_(options.get("epsilon", 1e-6F, {.min = 1e-12})),
        weight_(params.add_bias("weight", {in.channels}, constant(0))),
        bias_(params.add_bias("bias", {in.channels}, constant(0))) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    const nn::Array norm = sqrt(sum(square(x), nn::Axes::pixels));
    const nn::Array response = norm / (mean(norm, nn::Axes::channels) + epsilon_);
    return x * (1 + weight_ * response) + bias_;
  }

 private:
  float epsilon_;
  Param weight_;
  Param bias_;
};

FASTNET_REGISTER_LAYER("grn", GlobalResponseNorm);

}  // namespace
}  // namespace fastnet::layers
