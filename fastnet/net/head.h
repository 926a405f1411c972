#pragma once

// A network's head, the last weighted layer before its prediction, and its backbone: the rest.

#include "fastnet/net/built_network.h"

namespace fastnet::nn {

// For a network without a classifier: takes its prediction from the cost that is weighted most.
void choose_head(BuiltNetwork& net);

// The head's place in `net.facts`, or -1 if the network predicts nothing.
int head_layer(const BuiltNetwork& net);

// Applies NetworkOptions::freeze. Throws an InputError if a pattern matches nothing, or if nothing
// is left to train.
void freeze_layers(BuiltNetwork& net);

}  // namespace fastnet::nn
