#pragma once

// What a Network holds.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fastnet/net/network.h"
#include "fastnet/net/neuron.h"
#include "fastnet/net/registry.h"
#include "parser/net_spec.h"

namespace fastnet {

// The part of a layer that LayerFacts does not show.
struct Node {
  std::string place;  // "net.cfg:14"
  LayerContext context;
  std::unique_ptr<Layer> layer;
  std::vector<int> inputs;  // those that the layer is given
  nn::Dropout dropout;
  Neuron neuron;
  float coefficient = 0;                        // of a cost
  std::map<std::string, std::string> settings;  // all that must stay the same on resuming
};

struct BuiltNetwork {
  NetworkSource source;
  NetworkOptions options;
  parser::NetSpec spec;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  std::vector<LayerFacts> facts;
  std::vector<Node> nodes;  // one for each of `facts`
  InputSettings input_settings;
  ParamLayout params;
  std::vector<Initializer> initializers;  // one for each parameter
  std::string probabilities_layer;
  int accuracy_cost = -1;
  nn::Head head;
};

// Throws one InputError that lists every mistake.
BuiltNetwork build_network(const NetworkSource& source, const NetworkOptions& options);

Program build_program(const BuiltNetwork& net, Mode mode, int batch_size, const Passes& passes,
                      const std::vector<std::string>& keep);

}  // namespace fastnet
