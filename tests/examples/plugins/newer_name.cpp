// A user's layer whose type has since been built in.

#include <fastnet/layer.h>

namespace {

struct Double {
  Double(fastnet::Options& /*options*/, fastnet::Params& /*params*/, fastnet::Shape /*in*/) {}
  static fastnet::Value forward(fastnet::Graph& g, fastnet::Value x) { return g.scale(x, 2); }
};

FASTNET_REGISTER_LAYER("layernorm", Double);

}  // namespace
