#pragma once

#include "fastnet/net/built_network.h"
#include "parser/net_spec.h"

namespace fastnet {

// A network in the making.
struct Draft {
  BuiltNetwork net;
  parser::NetSpec spec;
  parser::Diagnostics diagnostics;
  ParamTable table;
  std::vector<bool> sound;   // whether each layer's shape can be trusted
  size_t frozen_params = 0;  // those before this one are frozen by disable_bprop
  bool knows_all_keys = true;
};

// Reads the next layer of draft.spec. One with mistakes is added too, so that the rest are checked.
void add_layer(Draft& draft);

}  // namespace fastnet
