#include "fastnet/cpu/norm_fusion.h"

#include <algorithm>
#include <limits>

#include "fastnet/graph/passes/pool_first.h"

namespace fastnet::cpu {
namespace {

NormPlan plain_plan(const Op& norm) {
  return {.pieces = {{.x = norm.is<op::BatchNormGrad>() ? 1U : 0U}}};
}

// The op's function, if the norm's kernels have it written out.
std::optional<Activation> inline_activation(const Op& op) {
  using Function = Activation::Kind;
  if (const auto* relu = op.as<op::Relu>()) {
    return Activation{Function::hardtanh, relu->floor, std::numeric_limits<float>::infinity()};
  }
  const auto* activate = op.as<op::Activate>();
  if (activate == nullptr) return std::nullopt;
  switch (activate->function.kind) {
    case Function::brelu: return Activation{Function::hardtanh, 0, activate->function.a};
    case Function::hardtanh:
    case Function::hardswish:
    case Function::silu: return activate->function;
    default: return std::nullopt;
  }
}

size_t append(std::vector<Value>& values, Value value) {
  values.push_back(value);
  return values.size() - 1;
}

// An op that is absorbed loses its outputs, and is dropped at the end.
class NormFuser {
 public:
  explicit NormFuser(Program& program)
      : program_(program), writers_(program.tensors.size()), readers_(program.tensors.size()) {
    for (Op& op : program.ops) {
      for (const Value x : op.inputs) readers_[x.id].push_back(&op);
      for (const Value y : op.outputs) writers_[y.id] = &op;
      if (op.is<op::BatchNorm>() || op.is<op::BatchNormGrad>()) plans_[&op] = plain_plan(op);
    }
  }

  NormPlans run(const Passes& passes) && {
    for (Op& op : program_.ops) {
      if (op.is<op::BatchNorm>() && passes.fuse_norm) absorb_activation(op);
      if (op.is<op::BatchNorm>() && passes.share_norm) {
        absorb_concat(op);
        share_moments(op);
      }
      if (op.is<op::Sum>() && passes.share_norm) absorb_terms(op);
    }
    NormPlans result;
    for (const auto& [op, plan] : plans_) {
      result.by_output[op->outputs[0].id] = plan;
      if (op->is<op::BatchNormGrad>() && passes.fuse_norm) find_overwrites(*op, result.overwrites);
    }
    drop_dead_ops(program_);
    return result;
  }

 private:
  bool is_read_once(Value x) const {
    return readers_[x.id].size() == 1 && program_[x].home == Tensor::Home::arena &&
           !program_.is_result(x);
  }

  Op* gradient_of(const Op& norm) const {
    if (norm.outputs.size() == 1) return nullptr;
    const std::vector<Op*>& readers = readers_[norm.outputs[1].id];
    const auto found = std::ranges::find_if(readers, &Op::is<op::BatchNormGrad>);
    return found == readers.end() ? nullptr : *found;
  }

  void take_output(Op& op, size_t place, Op& absorbed) {
    op.outputs[place] = absorbed.outputs[0];
    writers_[op.outputs[place].id] = &op;
    absorbed.outputs.clear();
  }

  void absorb_activation(Op& norm) {
    const Value z = norm.outputs[0];
    if (program_.is_result(z) || readers_[z.id].empty()) return;
    Op& activation = *readers_[z.id][0];
    const std::optional<Activation> function = inline_activation(activation);
    if (!function) return;

    Op* grad = gradient_of(norm);
    const Op* slope = grad != nullptr ? writers_[grad->inputs[0].id] : nullptr;
    const auto is_absorbed = [&](const Op* op) { return op == &activation || op == slope; };
    if (!std::ranges::all_of(readers_[z.id], is_absorbed)) return;
    if (grad != nullptr) {
      if (!is_gradient_of(*slope, activation) || !is_read_once(grad->inputs[0])) return;
      grad->inputs[0] = slope->inputs[0];
      plans_[grad].activation = function;
    }
    take_output(norm, 0, activation);
    plans_[&norm].activation = function;
  }

  static bool is_gradient_of(const Op& slope, const Op& activation) {
    if (slope.is<op::ReluGrad>()) return slope.inputs[1] == activation.outputs[0];
    return slope.is<op::ActivateGrad>() && slope.inputs[1] == activation.inputs[0];
  }

  void absorb_concat(Op& norm) {
    const Op* concat = writers_[norm.inputs[0].id];
    if (concat == nullptr || !concat->is<op::Concat>()) return;
    Op* grad = gradient_of(norm);
    if (grad != nullptr && !is_only_sliced(grad->outputs[0], concat->inputs)) return;
    read_pieces(norm, concat->inputs);
    if (grad == nullptr) return;
    read_pieces(*grad, concat->inputs);
    const std::vector<Op*>& slices = readers_[grad->outputs[0].id];
    for (size_t i = 0; i < slices.size(); ++i) {
      plans_[grad].pieces[i].dx = i == 0 ? 0 : append(grad->outputs, {});
      take_output(*grad, plans_[grad].pieces[i].dx, *slices[i]);
    }
  }

  // Whether all that happens to `whole` is that it is cut into the shapes of `pieces`.
  bool is_only_sliced(Value whole, const std::vector<Value>& pieces) const {
    const std::vector<Op*>& readers = readers_[whole.id];
    if (program_.is_result(whole) || readers.size() != pieces.size()) return false;
    const Shape shape = program_[whole].shape;
    int64_t first = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int channels = program_[pieces[i]].shape.channels;
      const op::Copy slice{
          {shape.positions(), channels}, {first, {shape.channels, 1}}, {0, {channels, 1}}};
      const auto* copy = readers[i]->as<op::Copy>();
      if (copy == nullptr || *copy != slice) return false;
      first += channels;
    }
    return true;
  }

  void read_pieces(Op& op, const std::vector<Value>& pieces) {
    NormPlan& plan = plans_[&op];
    op.inputs[plan.pieces[0].x] = pieces[0];
    for (size_t i = 1; i < pieces.size(); ++i) {
      plan.pieces.push_back({.x = append(op.inputs, pieces[i])});
    }
  }

  void share_moments(const Op& norm) {
    if (norm.outputs.size() == 1) return;
    for (NormPlan::Piece& piece : plans_[&norm].pieces) {
      const auto [known, is_new] = moments_.emplace(norm.inputs[piece.x].id, piece.moments);
      piece.moments = known->second;
      piece.has_moments = !is_new;
    }
  }

  // The piece whose gradient `term` is, if a norm could as well add that to another.
  NormPlan::Piece* piece_for(Value term) {
    const Op* grad = writers_[term.id];
    if (grad == nullptr || !grad->is<op::BatchNormGrad>() || !is_read_once(term)) return nullptr;
    for (NormPlan::Piece& piece : plans_[grad].pieces) {
      if (grad->outputs[piece.dx] == term && !piece.earlier_dx) return &piece;
    }
    return nullptr;
  }

  // Each norm that makes a term of the sum adds it to those made before.
  void absorb_terms(Op& sum) {
    std::vector<float>& coefficients = std::get<op::Sum>(sum.kind).coefficients;
    if (std::ranges::count(coefficients, 1) != std::ssize(coefficients)) return;
    std::vector<Value> rest;
    Value total;
    for (const Value term : sum.inputs) {
      NormPlan::Piece* piece = piece_for(term);
      if (piece == nullptr || (total && writers_[term.id] <= writers_[total.id])) {
        rest.push_back(term);
        continue;
      }
      if (total) piece->earlier_dx = append(writers_[term.id]->inputs, total);
      total = term;
    }
    if (!total) return;
    if (rest.empty()) {
      Op& last = *writers_[total.id];
      return take_output(last, std::ranges::find(last.outputs, total) - last.outputs.begin(), sum);
    }
    rest.push_back(total);
    sum.inputs = rest;
    coefficients.resize(rest.size());
  }

  // Writing where it has just read, the kernel need not fetch those cache lines again.
  void find_overwrites(const Op& grad, std::map<int, Value>& overwrites) const {
    const std::vector<NormPlan::Piece>& pieces = plans_.at(&grad).pieces;
    for (const NormPlan::Piece& piece : pieces) {
      const Value spent = grad.inputs[piece.earlier_dx.value_or(0)];
      if ((piece.earlier_dx || pieces.size() == 1) && is_read_once(spent)) {
        overwrites[grad.outputs[piece.dx].id] = spent;
      }
    }
  }

  Program& program_;
  std::vector<Op*> writers_;               // by tensor
  std::vector<std::vector<Op*>> readers_;  // as they were at first
  std::map<const Op*, NormPlan> plans_;
  std::map<int, std::shared_ptr<Moments>> moments_;  // by tensor
};

}  // namespace

NormPlan NormPlans::of(const Op& norm) const {
  const auto found = by_output.find(norm.outputs[0].id);
  return found == by_output.end() ? plain_plan(norm) : found->second;
}

NormPlans fuse_norms(Program& program, const Passes& passes) {
  return NormFuser(program).run(passes);
}

}  // namespace fastnet::cpu
