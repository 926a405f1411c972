// Layers that use the corners of the API, and layers with faults for `fastnet check` to find.

#include <fastnet/layer.h>

using namespace fastnet;

namespace {

enum class Fault { none, input, param, device };

// y = gain * x^2
template <class T>
struct SquareFn {
  Fault fault;

  FASTNET_HOST_DEVICE T forward(T x, T gain) const { return gain * x * x; }
  FASTNET_HOST_DEVICE Grad<T> backward(T x, T gain, T dy) const {
    // The reference is the one executor that computes in double.
    const bool wrong_here = fault == Fault::device && sizeof(T) != sizeof(double);
    return {.input = dy * gain * x * T(fault == Fault::input ? 2.01 : 2),
            .param = dy * x * (fault == Fault::param || wrong_here ? 1 : x)};
  }
};

class Square {
 public:
  Square(Options& options, Params& params, Shape in)
      : fault_(
            static_cast<Fault>(options.choice("fault", {"none", "input", "param", "device"}, 0))),
        gain_(params.add("gain", {in.channels}, constant(1))) {}

  static Shape shape(Shape in) { return in; }
  Value forward(Graph& g, Value x) const { return g.map<SquareFn>(x, gain_, fault_); }
  Value backward(Graph& g, Value x, Value dy) const {
    return g.map_grad<SquareFn>(x, gain_, dy, fault_);
  }

 private:
  Fault fault_;
  Param gain_;
};
FASTNET_REGISTER_LAYER("trial.square", Square);

template <class T>
struct LeakyFn {
  float leak;

  FASTNET_HOST_DEVICE T forward(T x) const { return x > 0 ? x : leak * x; }
  FASTNET_HOST_DEVICE T backward(T x, T dy) const { return x > 0 ? dy : leak * dy; }
};

template <class T>
struct HalveFn {
  FASTNET_HOST_DEVICE T forward(T x) const { return x / 2; }
};

struct Leaky {
  Leaky(Options& options, Params& /*params*/, Shape /*in*/) : leak(options.get("leak", 0.1F)) {}
  Value forward(Graph& g, Value x) const { return g.map<LeakyFn>(x, leak); }

  float leak;
};
FASTNET_REGISTER_LAYER("trial.leaky", Leaky);

struct NoBackward {
  NoBackward(Options& /*options*/, Params& /*params*/, Shape /*in*/) {}
  static Value forward(Graph& g, Value x) { return g.map<HalveFn>(x); }
};
FASTNET_REGISTER_LAYER("trial.no_backward", NoBackward);

struct Times {
  template <class T>
  FASTNET_HOST_DEVICE Real<T> at(Index i, View<const T> a, View<const T> b) const {
    return Real<T>(a(i)) * Real<T>(b(i));
  }
};

struct Product {
  static constexpr int kMinInputs = 2;
  static constexpr int kMaxInputs = 2;

  Product(Options& /*options*/, Params& /*params*/, const Shapes& /*in*/) {}
  static Value forward(Graph& g, const Values& xs) {
    return run(g, Times{}, g.shape(xs[0]), xs[0], xs[1]);
  }
  static Values backward(Graph& g, const Values& xs, Value dy) {
    return {forward(g, {dy, xs[1]}), forward(g, {dy, xs[0]})};
  }
};
FASTNET_REGISTER_LAYER("trial.product", Product);

struct CornerMean {
  template <class T>
  FASTNET_HOST_DEVICE Real<T> at(Index i, View<const T> x, Examples examples) const {
    Real<T> sum = 0;
    for (int n = 0; n < examples.count(); ++n) sum += Real<T>(x(n, i.channel));
    return sum / static_cast<Real<T>>(examples.count());
  }
};

struct Subtract {
  template <class T>
  FASTNET_HOST_DEVICE Real<T> at(Index i, View<const T> x, View<const Real<T>> mean) const {
    return Real<T>(x(i)) - mean[i.channel];
  }
};

// Subtracts a running mean of each channel's first pixel.
struct Centre {
  Centre(Options& /*options*/, Params& params, Shape in)
      : mean(params.add_state("mean", {in.channels}, constant(0.5F), 0.1F)) {}

  Value forward(Graph& g, Value x) const {
    if (g.training()) g.observe(mean.param, run(g, CornerMean{}, mean, x, Examples{}));
    return run(g, Subtract{}, g.shape(x), x, mean);
  }
  static Value backward(Graph& /*g*/, Value /*x*/, Value dy) { return dy; }

  State mean;
};
FASTNET_REGISTER_LAYER("trial.centre", Centre);

struct WrongShape {
  WrongShape(Options& /*options*/, Params& /*params*/, Shape /*in*/) {}
  static Shape shape() { return {10}; }
  static Value forward(Graph& /*g*/, Value x) { return x; }
};
FASTNET_REGISTER_LAYER("trial.wrong_shape", WrongShape);

}  // namespace
