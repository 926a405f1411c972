#pragma once

// A probe is a small training program around one layer alone. The layer's inputs are parameters of
// it, and its loss is a random weighting of the layer's output. So its gradient holds all that the
// layer's backward pass computes, and a fault in it can only be that layer's.

#include <string>
#include <vector>

#include "fastnet/net/network.h"

namespace fastnet {

struct Probe {
  std::string subject;  // "conv1", or "conv1 neuron" for its inline neuron
  Program program;      // its one output is the layer's, unless that is a cost
  std::vector<float> weights;
  std::vector<int> inputs;  // the parameters that stand for inputs
};

// For one of Network::layers(). A costly convolution or matrix product gets a smaller image.
std::vector<Probe> make_probes(const Network& network, size_t layer, uint64_t seed);

// Draws the inputs again from 0.05..0.95, for a function that is not defined everywhere.
void use_fractions(Probe& probe, uint64_t seed);

}  // namespace fastnet
