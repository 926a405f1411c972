// se, squeeze-and-excitation (Hu et al., 2018): the channels' means decide how much of each passes.

#include <fastnet/layer.h>

#include <cmath>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

// A 1x1 convolution of one pixel.
struct Linear {
  Linear(Params& params, const std::string& name, int inputs, int outputs)
      : weight(params.add(name + ".weight", {outputs, inputs, 1, 1},
                          normal(std::sqrt(2.0F / static_cast<float>(inputs))))),
        bias(params.add_bias(name + ".bias", {outputs}, constant(0))) {}

  Value operator()(Graph& g, Value x) const { return g.bias(g.dense(x, weight), bias); }

  Param weight;
  Param bias;
};

class SqueezeExcitation {
 public:
  SqueezeExcitation(Options& options, Params& params, Shape in)
      : squeeze_(options.require<int>("squeeze", kPositive)),
        fc1_(params, "fc1", in.channels, squeeze_),
        fc2_(params, "fc2", squeeze_, in.channels),
        activation_(nn::read_activation(options, "activation", "relu")),
        gate_(nn::read_activation(options, "gate", "sigmoid")) {}

  Value forward(Graph& g, Value input) const {
    const nn::Array x(g, input);
    return x * gate_(g, fc2_(g, activation_(g, fc1_(g, mean(x, nn::Axes::pixels)))));
  }

 private:
  int squeeze_;
  Linear fc1_;
  Linear fc2_;
  Neuron activation_;
  Neuron gate_;
};

FASTNET_REGISTER_LAYER("se", SqueezeExcitation);

}  // namespace
}  // namespace fastnet::layers
