// The costs that compare their input with the batch's targets. Data with one class for each image
// gives those one-hot.

#include <fastnet/layer.h>
#include <fmt/core.h>

namespace fastnet::layers {
namespace {

using CostKind = op::Cost::Kind;

class TargetCost {
 public:
  static constexpr bool kReadsLabel = true;

  static bool classifies() { return false; }
  std::optional<nn::Head> head() const { return head_; }

  Loss forward(Graph& g, Value x) const {
    const Shape flat{static_cast<int>(g.shape(x).size())};
    return {cost_, g.reshape(x, flat),
            g.target({nn::kTargets, head_.mean, head_.std}, flat, Tensor::Element::wide)};
  }

 protected:
  TargetCost(Options& options, Shape in, CostKind cost, nn::Head::Kind head)
      : cost_{.kind = cost}, head_{.kind = head} {
    if (in.size() == options.context().classes) return;
    options.misfit(
        "inputs",
        fmt::format("\"{}\" has {} outputs, but there are {} targets; give the "
                    "last weighted layer one output for each",
                    options.context().inputs.back().name, in.size(), options.context().classes));
  }

  op::Cost cost_;
  nn::Head head_;
};

// -sum of (posWeight t ln sigmoid(x) + (1 - t) ln(1 - sigmoid(x))).
class BceWithLogits : public TargetCost {
 public:
  BceWithLogits(Options& options, Params& /*params*/, Shape in)
      : TargetCost(options, in, CostKind::sigmoid_cross, nn::Head::Kind::logits) {
    cost_.positive_weight = options.tunable().get("posWeight", 1.0F, {.min = 0});
  }
};

// The mean squared or Huber error between x and (t - targetMean) / targetStd.
template <CostKind kKind>
class Regression : public TargetCost {
 public:
  Regression(Options& options, Params& /*params*/, Shape in)
      : TargetCost(options, in, kKind, nn::Head::Kind::values) {
    if (kKind == CostKind::huber) cost_.delta = options.tunable().get("delta", 1.0F, {.min = 1e-6});
    const bool has_mean = options.has("targetMean");
    if (!options.has("targetStd") && !has_mean) return;
    head_.mean = per_output(options, "targetMean", in.size(), 0);
    head_.std = per_output(options, "targetStd", in.size(), 1);
    for (const float deviation : head_.std) {
      if (deviation <= 0) options.reject("targetStd", "targetStd must be above 0");
    }
  }

 private:
  static std::vector<float> per_output(Options& options, const char* key, int64_t outputs,
                                       float fallback) {
    std::vector<float> values = options.list<float>(key);
    if (values.size() > 1 && std::ssize(values) != outputs) {
      options.misfit(
          key, fmt::format("{} needs one value, or one for each of the {} outputs", key, outputs));
    }
    values.resize(outputs, values.empty() ? fallback : float{values[0]});
    return values;
  }
};

FASTNET_REGISTER_LAYER("cost.bce_logits", BceWithLogits);
FASTNET_REGISTER_LAYER("cost.mse", Regression<CostKind::squared_error>);
FASTNET_REGISTER_LAYER("cost.huber", Regression<CostKind::huber>);

}  // namespace
}  // namespace fastnet::layers
