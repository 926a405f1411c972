// A layer that has weights and takes a fixed time, but computes nothing. With it,
// scripts/compare_hosts.py runs many workers on a few cores.

#include <fastnet/layer.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

using namespace fastnet;

namespace {

double slowdown = 1;  // of this process's present step

// A busy machine wakes a sleeper late, so each sleep is shortened by the last one's excess.
void sleep_ms(double ms) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  static Milliseconds owed{0};
  owed += Milliseconds(slowdown * ms);
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(owed);
  owed -= std::chrono::steady_clock::now() - start;
}

struct Forward {
  double ms;
  double straggler_probability;
  double straggler_factor;

  template <class T>
  void cpu(View<T> y, View<const T> x, View<const T> /*weight*/) const {
    static std::mt19937 random(std::random_device{}());
    if (straggler_probability > 0) {
      slowdown = std::bernoulli_distribution(straggler_probability)(random) ? straggler_factor : 1;
    }
    sleep_ms(ms);
    std::copy_n(&x[0], x.size(), &y[0]);
  }
};

struct Backward {
  double ms;

  template <class T>
  void cpu(View<T> dw, View<const T> /*dy*/) const {
    sleep_ms(ms);
    std::fill_n(&dw[0], dw.size(), static_cast<T>(1e-4));
  }
};

// The first layer of a network draws, for the whole step, whether it is slow.
class Sleep {
 public:
  Sleep(Options& options, Params& params, Shape /*in*/)
      : forward_{options.require<double>("forwardMs", {.min = 0}),
                 options.get("stragglerProbability", 0.0, {0, 1}),
                 options.get("stragglerFactor", 1.0, {.min = 1})},
        backward_{options.require<double>("backwardMs", {.min = 0})},
        weight_(params.add("weight", {options.require<int>("rows", {.min = 1}), kColumns},
                           constant(0))) {}

  Value forward(Graph& g, Value x) const { return run(g, forward_, g.shape(x), x, weight_); }
  Value backward(Graph& g, Value /*x*/, Value dy) const {
    g.add_gradient(weight_, run(g, backward_, weight_, dy));
    return dy;
  }

 private:
  static constexpr int kColumns = 64;

  Forward forward_;
  Backward backward_;
  Param weight_;
};
FASTNET_REGISTER_LAYER("sleep", Sleep);

}  // namespace
