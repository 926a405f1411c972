#pragma once

// All that a layer needs, built in or a plug-in. docs/custom-layers.md is the tutorial.
//
// A layer is a plain class, named to .cfg files by FASTNET_REGISTER_LAYER("type", Class):
//
//   Class(Options&, Params&, Shape in);               reads keys and declares parameters
//   Shape shape(Shape in) const;                      optional: the default is the input's shape
//   Value forward(Graph&, Value x) const;             says what to compute; it is not run each step
//   Value backward(Graph&, Value x, Value dy) const;  optional: Graph derives it for its own ops
//
// For several inputs, write `const Shapes&` and `const Values&`, return Values from backward(), and
// bound their number with `static constexpr int kMinInputs` and `kMaxInputs`.
//
// A cost's type starts with "cost.", and its forward() gives each example's loss. With
// `static constexpr bool kReadsLabel = true`, its input is a score for each class, its section may
// say `inputs=labels,scores`, and errors are counted for it.

#include "fastnet/core/error.h"
#include "fastnet/graph/array.h"
#include "fastnet/graph/graph.h"
#include "fastnet/graph/views.h"
#include "fastnet/net/elementwise.h"
#include "fastnet/net/layer_adapter.h"
#include "fastnet/net/learning.h"
#include "fastnet/net/limits.h"
#include "fastnet/net/neuron.h"
#include "fastnet/net/options.h"
#include "fastnet/net/params.h"
#include "fastnet/net/run.h"
