// Counts in its weights how often each sample has been applied. It passes one-hot labels on to a
// cost of half their squares, so with a learning rate of 1, a sample adds 1 / batch size to the
// weight of its label.

#include <fastnet/layer.h>

using namespace fastnet;

namespace {

template <class T>
struct TallyFn {
  FASTNET_HOST_DEVICE T forward(T x, T /*count*/) const { return x; }
  FASTNET_HOST_DEVICE Grad<T> backward(T /*x*/, T /*count*/, T dy) const {
    return {.input = dy, .param = -dy};
  }
};

struct Tally {
  Tally(Options& /*options*/, Params& params, Shape in)
      : counts(params.add("counts", {in.channels}, constant(0))) {}
  Value forward(Graph& g, Value x) const { return g.map<TallyFn>(x, counts); }

  Param counts;
};
FASTNET_REGISTER_LAYER("trial.tally", Tally);

}  // namespace
