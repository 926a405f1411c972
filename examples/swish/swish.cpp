// y = x * sigmoid(beta * x), with one learned beta per channel.

#include <fastnet/layer.h>

using namespace fastnet;

// The maths for one element, written once. fastnet supplies the CPU loop and the GPU kernel.
template <class T>  // float in training, double in the gradient check
struct SwishFn {
  FASTNET_HOST_DEVICE T forward(T x, T beta) const { return x * sigmoid(beta * x); }

  FASTNET_HOST_DEVICE Grad<T> backward(T x, T beta, T dy) const {
    const T s = sigmoid(beta * x);  // recomputed, to save storing a whole tensor
    const T slope = s * (1 - s);
    return {.input = dy * (s + beta * x * slope), .param = dy * x * x * slope};
  }
};

class Swish {
 public:
  Swish(Options& options, Params& params, Shape in)
      : beta_(params.add("beta", {in.channels}, constant(options.get("beta", 1.0F)))) {}

  Value forward(Graph& g, Value x) const { return g.map<SwishFn>(x, beta_); }

 private:
  Param beta_;
};

FASTNET_REGISTER_LAYER("swish", Swish);
