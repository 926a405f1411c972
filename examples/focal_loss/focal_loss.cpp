// Focal loss: -(1 - p)^gamma * ln p, where p is the probability given to the right class.
// It turns down the examples that are already classified well. gamma=0 is the usual log loss.

#include <fastnet/layer.h>

using namespace fastnet;

namespace {

// Keeps ln p and (1 - p)^(gamma - 1) finite.
template <class R>
FASTNET_HOST_DEVICE R inside_unit(R p) {
  return std::fmin(std::fmax(p, R(1e-30)), R(1 - 1e-7));
}

// A kernel with at() gives one element of its output, on the CPU and the GPU alike.
struct FocalValue {
  float gamma;

  template <class T>
  FASTNET_HOST_DEVICE Real<T> at(Index i, View<const T> probs, Examples examples) const {
    const auto p = inside_unit<Real<T>>(probs(i.example, examples.label(i.example)));
    return -std::pow(1 - p, Real<T>(gamma)) * std::log(p);
  }
};

struct FocalSlope {
  float gamma;

  template <class T>
  FASTNET_HOST_DEVICE Real<T> at(Index i, View<const T> probs, View<const T> dy,
                                 Examples examples) const {
    if (i.channel != examples.label(i.example)) return 0;
    const auto p = inside_unit<Real<T>>(probs(i));
    const Real<T> upstream = dy(i.example, 0);
    return upstream * std::pow(1 - p, Real<T>(gamma)) * (gamma * std::log(p) / (1 - p) - 1 / p);
  }
};

class FocalLoss {
 public:
  // So its section says `inputs=labels,probs`, and fastnet counts its errors.
  static constexpr bool kReadsLabel = true;

  FocalLoss(Options& options, Params& /*params*/, Shape /*in*/)
      : gamma_(options.tunable().get("gamma", 2.0F, {.min = 0})) {
    if (options.context().inputs[0].type != "softmax") {
      options.misfit("inputs", "its last input must be a softmax layer");
    }
  }

  // One number for each example.
  Value forward(Graph& g, Value probs) const {
    return run(g, FocalValue{gamma_}, Shape{1}, probs, Examples{});
  }

  Value backward(Graph& g, Value probs, Value dy) const {
    return run(g, FocalSlope{gamma_}, g.shape(probs), probs, dy, Examples{});
  }

 private:
  float gamma_;
};

FASTNET_REGISTER_LAYER("cost.focal", FocalLoss);

}  // namespace
