// dropout scales up what it keeps in training; dropout2 scales everything down in testing.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

template <bool kScalesUp>
class Dropout {
 public:
  Dropout(Options& options, Params& /*params*/, Shape /*in*/)
      : keep_(options.tunable().get("keep", 0.5F, {0, 1})),
        enabled_(options.tunable().get("enable", true)) {
    if (keep_ == 0) options.reject("keep", "keep must be above 0");
  }

  Value forward(Graph& g, Value x) const {
    if (g.training() && enabled_ && keep_ < 1)
      return g.dropout(x, keep_, kScalesUp ? 1 / keep_ : 1);
    return kScalesUp ? x : g.scale(x, keep_);
  }

 private:
  float keep_;
  bool enabled_;
};

FASTNET_REGISTER_LAYER("dropout", Dropout<true>);
FASTNET_REGISTER_LAYER("dropout2", Dropout<false>);

}  // namespace
}  // namespace fastnet::layers
