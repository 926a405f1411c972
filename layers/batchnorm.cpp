// batchnorm: y = weight * (x - mean) / sqrt(variance + epsilon) + bias, for each channel.
// Training takes the mean and variance of the batch, and testing takes running ones.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class BatchNorm {
 public:
  BatchNorm(Options& options, Params& params, Shape in)
      : epsilon_(options.get("epsilon", 1e-5F, {.min = 1e-12})),
        weight_(params.add_bias("weight", {in.channels}, constant(options.get("initScale", 1.0F)))),
        bias_(params.add_bias("bias", {in.channels}, constant(0))) {
    const float momentum = options.tunable().get("momentum", 0.1F, {0, 1});
    mean_ = params.add_state("running_mean", {in.channels}, constant(0), momentum);
    variance_ = params.add_state("running_var", {in.channels}, constant(1), momentum);
  }

  Value forward(Graph& g, Value x) const {
    return g.batch_norm(x, weight_, bias_, mean_.param, variance_.param, epsilon_);
  }

 private:
  float epsilon_;
  Param weight_;
  Param bias_;
  State mean_;
  State variance_;
};

FASTNET_REGISTER_LAYER("batchnorm", BatchNorm);

}  // namespace
}  // namespace fastnet::layers
