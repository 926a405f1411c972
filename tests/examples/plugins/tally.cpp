// Counts in its weights how often each sample has been applied. It passes one-hot labels on to a
// cost of half their squares, so with a learning rate of 1, a sample adds 1 / batch size to the
// weight of its label.
//
// A round divides its gradients by their number, which varies. Untrained state moves once for each
// batch of a round, so the layer keeps the same count there too.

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
      : counts(params.add("counts", {in.channels}, constant(0))),
        seen(params.add_state("seen", {in.channels}, constant(0), kRate).param) {}

  Value forward(Graph& g, Value x) const {
    const nn::Array shares = mean(nn::Array(g, x), nn::Axes::batch);
    g.observe(seen, (shares / kRate + seen).store(Tensor::Element::wide));
    return g.map<TallyFn>(x, counts);
  }

  static constexpr float kRate = 0x1p-24F;  // so small that a stale `seen` does no harm
  Param counts;
  Param seen;
};
FASTNET_REGISTER_LAYER("trial.tally", Tally);

}  // namespace
