#pragma once

// The two steps that a .cfg may attach to any layer's output.

#include <optional>
#include <string>

#include "fastnet/graph/graph.h"
#include "fastnet/net/options.h"

namespace fastnet {

// The function that a `neuron` key names. By default it changes nothing.
struct Neuron {
  std::string name;
  std::optional<float> floor;  // of a ReLU
  std::optional<Activation> function;

  Value operator()(Graph& g, Value x) const;
};

// With `own_section` the key is required, and relu and tanh may have their arguments as keys.
Neuron read_neuron(Options& options, bool own_section);

namespace nn {

// A function under a key of the layer's own choosing, written as for `neuron`.
Neuron read_activation(Options& options, std::string_view key, const std::string& fallback);

// Zeroes a share of the outputs in training, and scales them by the share kept in testing.
struct Dropout {
  float keep = 1;

  Value operator()(Graph& g, Value x) const;
};

// From a key that gives the share dropped.
Dropout read_dropout(Options& options, std::string_view key);

}  // namespace nn
}  // namespace fastnet
