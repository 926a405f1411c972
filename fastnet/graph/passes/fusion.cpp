#include "fastnet/graph/passes/fusion.h"

#include <algorithm>

namespace fastnet {
namespace {

bool contains(const std::vector<Value>& values, Value value) {
  return std::ranges::find(values, value) != values.end();
}

// The order of a Sum's terms is free. Any other op comes back as it is.
Op with_term_first(Op op, Value term) {
  if (auto* sum = std::get_if<op::Sum>(&op.kind)) {
    const auto place = std::ranges::find(op.inputs, term) - op.inputs.begin();
    std::swap(op.inputs[0], op.inputs[place]);
    std::swap(sum->coefficients[0], sum->coefficients[place]);
  }
  return op;
}

class Chains {
 public:
  Chains(const Program& program, const CanFuse& can_fuse)
      : ops_(program.ops),
        can_fuse_(can_fuse),
        taken_(ops_.size()),
        exists_(program.tensors.size(), true),
        readers_(program.tensors.size()) {
    for (size_t i = 0; i < ops_.size(); ++i) {
      set_exists(ops_[i], false);
      for (const Value x : ops_[i].inputs) readers_[x.id].push_back(i);
    }
  }

  std::vector<Task> make() {
    std::vector<Task> tasks;
    for (size_t first = 0; first < ops_.size(); ++first) {
      if (taken_[first]) continue;
      tasks.push_back({.ops = grow(first)});
      for (const Op& op : tasks.back().ops) set_exists(op, true);
    }
    return tasks;
  }

 private:
  std::vector<Op> grow(size_t first) {
    std::vector<Op> chain{ops_[first]};
    Value current = carried(ops_[first]);
    for (size_t i = next_reader(current, first); can_fuse_ && i < ops_.size();
         i = next_reader(current, i)) {
      if (taken_[i]) continue;
      const Op next = with_term_first(ops_[i], current);
      if (next.inputs[0] != current) continue;
      const bool ready = std::all_of(next.inputs.begin() + 1, next.inputs.end(),
                                     [this](Value x) { return exists_[x.id]; });
      if (!ready || !can_fuse_(chain, next)) continue;
      taken_[i] = true;
      chain.push_back(next);
      current = carried(next);
    }
    return chain;
  }

  size_t next_reader(Value x, size_t after) const {
    const auto found = std::ranges::upper_bound(readers_[x.id], after);
    return found == readers_[x.id].end() ? ops_.size() : *found;
  }

  static Value carried(const Op& op) {
    return op.is<op::BiasGrad>() ? op.inputs[0] : op.outputs[0];
  }

  void set_exists(const Op& op, bool exists) {
    for (const Value y : op.outputs) exists_[y.id] = exists;
  }

  const std::vector<Op>& ops_;
  const CanFuse& can_fuse_;
  std::vector<bool> taken_;
  std::vector<bool> exists_;
  std::vector<std::vector<size_t>> readers_;  // of each tensor, in order
};

std::vector<Value> outside_inputs(const std::vector<Op>& ops) {
  std::vector<Value> made;
  std::vector<Value> reads;
  for (const Op& op : ops) {
    for (const Value x : op.inputs) {
      if (!contains(made, x) && !contains(reads, x)) reads.push_back(x);
    }
    made.insert(made.end(), op.outputs.begin(), op.outputs.end());
  }
  return reads;
}

}  // namespace

bool Task::stores(Value value) const { return contains(writes, value); }

std::string Task::name() const {
  std::string text = ops[0].layer + ": " + ops[0].name();
  size_t repeats = 1;
  for (size_t i = 1; i <= ops.size(); ++i) {
    if (i < ops.size() && ops[i].name() == ops[i - 1].name()) {
      ++repeats;
      continue;
    }
    if (repeats > 1) text += " x" + std::to_string(repeats);
    if (i < ops.size()) text += " + " + ops[i].name();
    repeats = 1;
  }
  return text;
}

std::vector<Task> fuse(const Program& program, const CanFuse& can_fuse) {
  return with_reads_and_writes(program, Chains(program, can_fuse).make());
}

std::vector<Task> with_reads_and_writes(const Program& program, std::vector<Task> tasks) {
  std::vector<bool> read(program.tensors.size());
  for (Task& task : tasks) {
    task.reads = outside_inputs(task.ops);
    task.writes.clear();
    for (const Value x : task.reads) read[x.id] = true;
  }
  for (Task& task : tasks) {
    for (const Op& op : task.ops) {
      for (const Value y : op.outputs) {
        // Only what is handed along the chain may stay in registers.
        const bool handed_on = std::ranges::any_of(
            task.ops, [y](const Op& other) { return contains(other.inputs, y); });
        if (!handed_on || read[y.id] || program.is_result(y)) task.writes.push_back(y);
      }
    }
  }
  return tasks;
}

}  // namespace fastnet
