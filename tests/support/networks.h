#pragma once

// Small networks written on one line: each space in a `cfg` stands for a line's end.

#include <string>

#include "fastnet/net/network.h"

namespace fastnet::test {

// Starts a cuda-convnet file with "image" and "labels", in 12 lines that include default rates.
inline const std::string kHead =
    "[DEFAULT] epsW=0.01 epsB=0.02 momW=0.9 momB=0.8 wc=0.001 "
    "[image] type=data dataIdx=0 [labels] type=data dataIdx=1 ";

// Ends it with a classifier of 3 classes that reads the layer before.
inline const std::string kTail =
    " [top] type=fc outputs=3 initW=0.1 [probs] type=softmax "
    "[loss] type=cost.logreg inputs=labels,probs coeff=1";

inline constexpr NetworkOptions kSmall{.input = {4, 6, 6}, .classes = 3};

// The files are named net.cfg and params.cfg. An empty `params` means none.
Network network_of(const std::string& cfg, const NetworkOptions& options = kSmall,
                   const std::string& params = "");
// The InputError's message, or empty if there is none.
std::string errors_of(const std::string& cfg, const NetworkOptions& options = kSmall,
                      const std::string& params = "");
std::string warnings_of(const Network& network);

const LayerFacts& layer_of(const Network& network, const std::string& name);
const ParamInfo& param_of(const Network& network, const std::string& name);

}  // namespace fastnet::test
