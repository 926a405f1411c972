// softmax: y = exp(x) / the sum of exp(x), over the whole input.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class Softmax {
 public:
  Softmax(Options& /*options*/, Params& /*params*/, Shape in) : out_{static_cast<int>(in.size())} {}

  Shape shape() const { return out_; }
  static Value forward(Graph& g, Value x) { return g.softmax(x); }

 private:
  Shape out_;
};

FASTNET_REGISTER_LAYER("softmax", Softmax);

}  // namespace
}  // namespace fastnet::layers
