#include "fastnet/graph/passes/pool_first.h"

#include <algorithm>

namespace fastnet {
namespace {

// Where such a function is flat, the pool may choose another pixel, but no gradient passes.
bool never_falls(const Activation& f) {
  using Kind = Activation::Kind;
  switch (f.kind) {
    case Kind::logistic:
    case Kind::softrelu:
    case Kind::brelu:
    case Kind::hardtanh:
    case Kind::hardsigmoid: return true;
    case Kind::tanh: return f.a * f.b >= 0;
    case Kind::leaky_relu:
    case Kind::elu: return f.a >= 0;
    default: return false;
  }
}

bool commutes_with_max(const Program& program, const Op& op) {
  if (op.is<op::Bias>()) {
    return program[op.inputs[1]].size() == program[op.inputs[0]].shape.channels;
  }
  if (const auto* activate = op.as<op::Activate>()) return never_falls(activate->function);
  return op.is<op::Relu>();
}

}  // namespace

void pool_first(Program& program, const std::vector<bool>& pinned) {
  std::vector<int> readers(program.tensors.size());
  std::vector<int> writer(program.tensors.size(), -1);
  for (int i = 0; i < std::ssize(program.ops); ++i) {
    for (const Value x : program.ops[i].inputs) ++readers[x.id];
    for (const Value y : program.ops[i].outputs) writer[y.id] = i;
  }

  for (int i = 0; i < std::ssize(program.ops); ++i) {
    const auto* kind = program.ops[i].as<op::Pool>();
    if (kind == nullptr || kind->kind != op::Pool::Kind::max) continue;
    for (int at = i;;) {
      Op& pool = program.ops[at];
      const Value between = pool.inputs[0];
      const int before = writer[between.id];
      if (before < 0 || readers[between.id] > 1 || pinned[between.id] ||
          program.is_result(between) || !commutes_with_max(program, program.ops[before])) {
        break;
      }
      // The two ops trade places, and the tensor between them shrinks.
      Op& other = program.ops[before];
      program.tensors[between.id].shape = program[pool.outputs[0]].shape;
      std::swap(pool.inputs[0], other.inputs[0]);
      std::swap(pool.outputs[0], other.outputs[0]);
      std::swap(pool, other);
      at = before;
    }
  }
}

void drop_dead_ops(Program& program) {
  std::vector<bool> read(program.tensors.size());
  const auto needed = [&](Value y) { return read[y.id] || program.is_result(y); };
  std::vector<Op> kept;
  std::ranges::reverse(program.ops);
  for (Op& op : program.ops) {
    if (std::ranges::none_of(op.outputs, needed)) continue;
    for (const Value x : op.inputs) read[x.id] = true;
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  program.ops = std::move(kept);
}

}  // namespace fastnet
