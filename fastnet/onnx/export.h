#pragma once

#include <span>
#include <string>
#include <vector>

#include "fastnet/core/preprocessing.h"
#include "fastnet/net/network.h"

namespace fastnet::onnx {

// The bytes of an ONNX model that takes "image", a float N x C x H x W of pixels 0..255, and gives
// "probabilities", N x classes. A network that does not classify gives its last layer as "output".
// Throws an InputError that names a layer which ONNX cannot express.
std::string export_network(const Network& network, std::span<const float> weights,
                           const Preprocessing& preprocessing,
                           const std::vector<std::string>& classes);

}  // namespace fastnet::onnx
