#pragma once

#include <span>
#include <string>

#include "fastnet/net/network.h"

namespace fastnet::report {

// A caption, and a picture of each filter of the first convolution or dense layer.
// `weights` is the network's flat buffer.
std::string draw_filters(const Network& network, std::span<const float> weights);

}  // namespace fastnet::report
