// groupnorm (Wu and He, 2018): y = weight * (x - mean) / sqrt(variance + epsilon) + bias, with the
// mean and variance of each group of channels, over all of an example's pixels.

#include <fastnet/layer.h>

#include "layers/affine.h"
#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

class GroupNorm {
 public:
  GroupNorm(Options& options, Params& params, Shape in)
      : groups_(read_groups(options, in)),
        epsilon_(options.get("epsilon", 1e-5F, {.min = 1e-12})),
        affine_(options, params, in) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    const nn::Array centred = x - group_mean(x);
    return affine_(centred * rsqrt(group_mean(square(centred)) + epsilon_));
  }

 private:
  // For each channel, the mean of its group.
  nn::Array group_mean(const nn::Array& x) const {
    const int channels = x.shape().channels;
    const nn::Array grouped = view(mean(x, nn::Axes::pixels), {channels / groups_, 1, groups_});
    return view(mean(grouped, nn::Axes::channels).expand(grouped.extents()), {channels});
  }

  int groups_;
  float epsilon_;
  Affine affine_;
};

FASTNET_REGISTER_LAYER("groupnorm", GroupNorm);

}  // namespace
}  // namespace fastnet::layers
