#pragma once

// A network's head, the last weighted layer before its prediction, and its backbone: the rest.

#include "fastnet/net/layer_builder.h"

namespace fastnet::nn {

// Lets any classifier's file learn labels or numbers: in a draft that is parsed, and has no layers
// yet, each softmax passes its input on and its cost becomes cost.bce_logits, .huber or .mse.
void fit_costs_to_task(Draft& draft);

// For a network without a classifier: takes its prediction from the cost that is weighted most.
void choose_head(BuiltNetwork& net);

// The places in `net.facts` of the layers from each head to its prediction. There is a head for
// each cost that predicts, and it comes first.
std::vector<std::vector<int>> heads_of(const BuiltNetwork& net);
// Its key for the number of outputs, or nothing if it has none.
std::string width_key(const LayerFacts& layer);

// Applies NetworkOptions::freeze. Throws an InputError if a pattern matches nothing, or if nothing
// is left to train.
void freeze_layers(BuiltNetwork& net);

}  // namespace fastnet::nn
