// The costs. The network reads `coeff` and `children` for each.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

using CostKind = op::Cost::Kind;

void require_softmax(Options& options) {
  const LayerInput& input = options.context().inputs.back();
  if (input.type == "softmax") return;
  options.misfit("inputs",
                 fmt::format("its last input must be a softmax layer, but \"{}\" has type {}",
                             input.name, input.type));
}

// -ln p[label]
template <bool kNeedsSoftmax>
class LogLoss {
 public:
  static constexpr bool kReadsLabel = true;

  LogLoss(Options& options, Params& /*params*/, Shape in)
      : top_k_(options.tunable().get("topk", 1, kPositive)) {
    if (kNeedsSoftmax) {
      require_softmax(options);
      smoothing_ = options.tunable().get("smoothing", 0.0F, {0, 1});
    }
    if (top_k_ > in.size()) {
      options.misfit("topk", fmt::format("topk must be at most the {} classes", in.size()));
    }
  }

  // Graph::cost() makes this CostKind::log if p is not a softmax's output.
  Loss forward(Graph& g, Value p) const {
    return {{.kind = CostKind::softmax_log,
             .top_k = top_k_,
             .smoothing = g.training() ? smoothing_ : 0},
            p};
  }

 private:
  int top_k_;
  float smoothing_ = 0;
};

// The sum of x^2.
class SumOfSquares {
 public:
  SumOfSquares(Options& /*options*/, Params& /*params*/, Shape /*in*/) {}

  static Loss forward(Graph& /*g*/, Value x) { return {{.kind = CostKind::squares}, x}; }
};

// -sum of t ln p, for inputs t and p.
class CrossEntropy {
 public:
  static constexpr int kMinInputs = 2;
  static constexpr int kMaxInputs = 2;

  CrossEntropy(Options& options, Params& /*params*/, const Shapes& in)
      : against_labels_(options.context().inputs[0].content == Content::label_one_hot &&
                        in[0].size() == options.context().classes) {
    require_softmax(options);
    require_equal_lengths(options, in);
  }

  bool classifies() const { return against_labels_; }
  static Loss forward(Graph& /*g*/, const Values& xs) {
    return {{.kind = CostKind::softmax_cross}, xs[1], xs[0]};
  }

 private:
  bool against_labels_;
};

// -sum of (posWeight t ln p + (1 - t) ln(1 - p)), for inputs t and p.
class BinaryCrossEntropy {
 public:
  static constexpr int kMinInputs = 2;
  static constexpr int kMaxInputs = 2;

  BinaryCrossEntropy(Options& options, Params& /*params*/, const Shapes& in)
      : positive_weight_(options.tunable().get("posWeight", 1.0F, {.min = 0})),
        against_labels_(options.context().inputs[0].content != Content::features &&
                        in[0].size() == options.context().classes) {
    require_equal_lengths(options, in);
  }

  std::optional<nn::Head> head() const {
    return against_labels_ ? std::optional(nn::Head{}) : std::nullopt;
  }

  Loss forward(Graph& /*g*/, const Values& xs) const {
    return {{.kind = CostKind::binary_cross, .positive_weight = positive_weight_}, xs[1], xs[0]};
  }

 private:
  float positive_weight_;
  bool against_labels_;
};

FASTNET_REGISTER_LAYER("cost.logreg", LogLoss<true>);
FASTNET_REGISTER_LAYER("cost", LogLoss<false>);
FASTNET_REGISTER_LAYER("cost.sum2", SumOfSquares);
FASTNET_REGISTER_LAYER("cost.crossent", CrossEntropy);
FASTNET_REGISTER_LAYER("cost.bce", BinaryCrossEntropy);
FASTNET_REGISTER_LAYER("cost.dce", BinaryCrossEntropy);

}  // namespace
}  // namespace fastnet::layers
