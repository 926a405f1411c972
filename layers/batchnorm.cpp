// batchnorm: y = weight * (x - mean) / sqrt(variance + epsilon) + bias, for each channel.
// Training takes the mean and variance of the batch, and testing takes running ones.

#include <fastnet/layer.h>

#include "layers/affine.h"

namespace fastnet::layers {
namespace {

class BatchNorm {
 public:
  BatchNorm(Options& options, Params& params, Shape in)
      : epsilon_(options.get("epsilon", 1e-5F, {.min = 1e-12})), affine_(options, params, in) {
    const float momentum = options.tunable().get("momentum", 0.1F, {0, 1});
    mean_ = params.add_state("running_mean", {in.channels}, constant(0), momentum).param;
    variance_ = params.add_state("running_var", {in.channels}, constant(1), momentum).param;
  }

  Value forward(Graph& g, Value x) const {
    if (!affine_.weight || !affine_.bias) return normalise({g, x});
    return g.batch_norm(x, *affine_.weight, *affine_.bias, mean_, variance_, epsilon_);
  }

 private:
  // The back ends' own kernels need a weight and a bias.
  nn::Array normalise(const nn::Array& x) const {
    Graph& g = x.graph();
    if (!g.training()) return (x - mean_) * rsqrt(nn::Array(g, variance_) + epsilon_);
    constexpr nn::Axes kOver = nn::Axes::batch | nn::Axes::pixels;
    const nn::Array centre = mean(x, kOver);
    const nn::Array variance = mean(square(x - centre), kOver);
    const nn::Array examples(g, op::Expr(op::Expr::Fn::batch_count, {}), {1, 1, 1, 1});
    const nn::Array count = examples * static_cast<double>(x.shape().positions());
    g.observe(mean_, centre.emit(Tensor::Element::wide));
    g.observe(variance_, (variance * count / maximum(count - 1, 1)).emit(Tensor::Element::wide));
    return (x - centre) * rsqrt(variance + epsilon_);
  }

  float epsilon_;
  Affine affine_;
  Param mean_;
  Param variance_;
};

FASTNET_REGISTER_LAYER("batchnorm", BatchNorm);

}  // namespace
}  // namespace fastnet::layers
