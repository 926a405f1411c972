#include "fastnet/cuda/compiler/fusion_rules.h"

#include <algorithm>

#include "fastnet/cuda/kernels/sizes.h"
#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {
namespace {

class Rules {
 public:
  explicit Rules(const Program& program) : program_(program), readers_(program.tensors.size()) {
    for (const Op& op : program.ops) {
      for (const Value x : op.inputs) ++readers_[x.id];
    }
  }

  bool operator()(const std::vector<Op>& chain, const Op& next) const {
    const Op& first = chain.front();
    const Value x = next.inputs[0];
    if (program_[x].element != Tensor::Element::real) return false;
    if (const auto* norm = next.as<op::Lrn>()) return joins_pool(chain, *norm, program_[x].shape);
    if (next.is<op::BatchNormGrad>()) {
      return (chain.size() == 1 && first.is<op::ActivateGrad>()) ||
             std::ranges::all_of(chain, [this](const Op& op) { return forms_norm_gradient(op); });
    }
    const bool activated = chain.back().is<op::Relu>() || chain.back().is<op::Activate>();
    // A batch norm's kernel can store its activation's input too.
    if (first.is<op::BatchNorm>() && next.is<op::Activate>()) return !activated;
    // A kernel stores only its last value, which a bias_grad leaves as it is.
    if (!next.is<op::BiasGrad>() && (readers_[x.id] > 1 || program_.is_result(x))) return false;
    if (first.is<op::BatchNorm>()) {
      return (chain.size() == 1 && adds_two(next)) || (next.is<op::Relu>() && !activated);
    }
    if (chain.back().is<op::BatchNormGrad>() ||
        epilogue_position(next) <= epilogue_position(chain.back()))
      return false;
    if (!per_channel(next) || !std::ranges::all_of(chain, [&](const Op& op) {
          return per_channel(op) || !next.is<op::BiasGrad>();
        })) {
      return false;
    }
    if (const auto* conv = first.as<op::Conv>()) return !conv->local && in_epilogue(chain, next);
    if (first.is<op::Dense>()) return in_epilogue(chain, next);
    if (first.is<op::Sum>()) return next.is<op::ReluGrad>();  // on the way to a batch_norm_grad
    return takes_epilogue(first) && !(first.is<op::Pool>() && chain.back().is<op::Lrn>());
  }

 private:
  bool adds_two(const Op& op) const {
    const auto* sum = op.as<op::Sum>();
    return sum != nullptr && sum->coefficients == std::vector<float>{1, 1} &&
           std::ranges::all_of(
               op.inputs, [this](Value x) { return program_[x].element == Tensor::Element::real; });
  }

  bool forms_norm_gradient(const Op& op) const {
    const auto* relu = op.as<op::ReluGrad>();
    return relu != nullptr ? relu->floor == 0 : adds_two(op);
  }

  static bool joins_pool(const std::vector<Op>& chain, const op::Lrn& norm, Shape shape) {
    return chain.front().is<op::Pool>() && norm.kind == op::Lrn::Kind::channels &&
           has_fast_lrn(norm, shape) &&
           std::ranges::none_of(chain, [](const Op& op) { return op.is<op::Lrn>(); });
  }

  bool in_epilogue(const std::vector<Op>& chain, const Op& next) const {
    if (const auto* relu = next.as<op::Relu>())
      return chain.back().is<op::Bias>() && relu->floor == 0;
    return next.is<op::Bias>() && program_[next.inputs[1]].element == Tensor::Element::real;
  }

  bool takes_epilogue(const Op& op) const {
    if (const op::Lrn* norm = lrn_of(op)) {
      return has_fast_lrn(*norm, program_[op.inputs[0]].shape);
    }
    return epilogue_position(op) > 0 || op.is<op::Pool>() || op.is<op::PoolGrad>();
  }

  // False for a bias, or its gradient, that has more than a value per channel.
  bool per_channel(const Op& op) const {
    if (!op.is<op::Bias>() && !op.is<op::BiasGrad>()) return true;
    const Value bias = op.is<op::Bias>() ? op.inputs[1] : op.outputs[0];
    return program_[bias].size() == program_[op.inputs[0]].shape.channels;
  }

  const Program& program_;
  std::vector<int> readers_;
};

}  // namespace

CanFuse fusion_rules(const Program& program) { return Rules(program); }

std::vector<Task> make_tasks(const Program& program, const Passes& passes) {
  if (!passes.fuse) return fuse(program, nullptr);
  return merge_loops(program, fuse(program, fusion_rules(program)));
}

int epilogue_position(const Op& op) {
  if (op.is<op::Bias>()) return 1;
  if (op.is<op::ReluGrad>()) return 2;
  if (op.is<op::Dropout>()) return 3;
  if (op.is<op::Relu>()) return 4;
  return op.is<op::BiasGrad>() ? 5 : 0;
}

bool has_fast_lrn(const op::Lrn& norm, Shape shape) {
  if (shape.channels % kPack != 0) return false;
  if (norm.kind == op::Lrn::Kind::spatial) return true;
  // A block holds whole pixels, and a thread sees half a pack to each side.
  return norm.kind == op::Lrn::Kind::channels && shape.channels <= kPack * kThreads &&
         norm.size <= kPack + 1;
}

const op::Conv* conv_of(const Op& op) {
  if (const auto* grad = op.as<op::ConvDgrad>()) return &grad->conv;
  if (const auto* grad = op.as<op::ConvWgrad>()) return &grad->conv;
  return op.as<op::Conv>();
}

const op::Lrn* lrn_of(const Op& op) {
  if (const auto* grad = op.as<op::LrnGrad>()) return &grad->norm;
  return op.as<op::Lrn>();
}

}  // namespace fastnet::cuda
