#pragma once

// Checks each layer of a network on its own: its gradients against finite differences on the
// reference executor, and then a back end's results against the reference's.

#include <optional>
#include <string>
#include <vector>

#include "fastnet/graph/backend.h"
#include "fastnet/net/network.h"

namespace fastnet {

// Errors are relative to the tensor's norm.
struct TensorCheck {
  std::string layer;
  std::string tensor;  // "output", or what a gradient is of: "act1.beta", "input conv1"
  std::optional<double> difference_error;  // none for an output or untrained state
  double device_error = 0;
  std::string fault;  // empty if it passed
};

// For one of Network::layers(). Uses the precision and the passes of `options`.
std::vector<TensorCheck> check_layer(const Network& network, size_t layer, Backend& backend,
                                     const CompileOptions& options, uint64_t seed);
// For all of them.
std::vector<TensorCheck> check_gradients(const Network& network, Backend& backend,
                                         const CompileOptions& options, uint64_t seed);

}  // namespace fastnet
