// stochasticdepth (Huang et al., 2016): in training, drops a residual branch for some examples.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class StochasticDepth {
 public:
  StochasticDepth(Options& options, Params& /*params*/, Shape /*in*/)
      : keep_(options.tunable().require<float>("keep", {0, 1})),
        enabled_(options.tunable().get("enable", true)) {
    if (keep_ == 0) options.reject("keep", "keep must be above 0");
  }

  Value forward(Graph& g, Value x) const {
    if (!g.training() || !enabled_ || keep_ == 1) return x;
    return x * (nn::bernoulli(g, keep_) / keep_);
  }

 private:
  float keep_;
  bool enabled_;
};

FASTNET_REGISTER_LAYER("stochasticdepth", StochasticDepth);

}  // namespace
}  // namespace fastnet::layers
