// neuron: one function of each element.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class NeuronLayer {
 public:
  NeuronLayer(Options& options, Params& /*params*/, Shape /*in*/)
      : neuron_(read_neuron(options, true)) {}

  Value forward(Graph& g, Value x) const { return neuron_(g, x); }

 private:
  Neuron neuron_;
};

FASTNET_REGISTER_LAYER("neuron", NeuronLayer);

}  // namespace
}  // namespace fastnet::layers
