#include "fastnet/graph/passes/loop.h"

#include <algorithm>
#include <map>
#include <set>

#include "fastnet/core/error.h"
#include "fastnet/graph/passes/general_form.h"

namespace fastnet {
namespace {

using op::Extents;
using Step = FusedLoop::Step;

// More would only crowd the registers.
constexpr size_t kMostOps = 128;
constexpr int kMostTotals = 4;

int64_t size_of(const Extents& e) { return e[0] * e[1] * e[2] * e[3]; }
bool moves_elements(const Op& op) { return op.is<op::Copy>() || op.is<op::Concat>(); }

bool is_total(const Program& program, const Op& op) {
  const auto* reduce = op.as<op::Reduce>();
  const Extents out = op::extents_of(program[op.outputs[0]]);
  return reduce != nullptr && !std::equal(out.begin(), out.end() - 1, reduce->domain.begin());
}

// A Sum's terms may be any tensors of its size.
Extents extents_read(const Program& program, const Op& op, Value x) {
  const Extents domain = domain_of(program, op);
  const bool whole = !moves_elements(op) && program[x].size() == size_of(domain);
  return whole ? domain : op::extents_of(program[x]);
}

// The domain of one loop that runs these general ops, if there is such a loop.
std::optional<Extents> common_domain(const Program& program, const std::vector<Op>& ops) {
  Extents domain = domain_of(program, ops[0]);
  for (const Op& op : ops) domain[3] = std::max(domain[3], domain_of(program, op)[3]);
  Extents per_pixel = domain;
  per_pixel[3] = 1;

  std::map<int, const Op*> writers;
  std::vector<Extents> totals;
  for (const Op& op : ops) {
    const Extents own = domain_of(program, op);
    if (own != domain && own != per_pixel) return std::nullopt;
    for (const Value x : op.inputs) {
      if (!writers.contains(x.id)) continue;
      if (moves_elements(op) || is_total(program, *writers[x.id]) ||
          extents_read(program, op, x) != op::extents_of(program[x])) {
        return std::nullopt;
      }
    }
    writers[op.outputs[0].id] = &op;
    if (!is_total(program, op)) continue;
    totals.push_back(op::extents_of(program[op.outputs[0]]));
    if (totals.back() != totals[0] || totals.back()[3] != domain[3]) return std::nullopt;
  }
  if (ops.size() > kMostOps || std::ssize(totals) > kMostTotals) return std::nullopt;
  return domain;
}

template <class T>
void prepend(std::vector<T>& list, const std::vector<T>& first) {
  list.insert(list.begin(), first.begin(), first.end());
}

// A group runs where its last op stood. It can grow until an op outside it reads what it writes.
class Merger {
 public:
  explicit Merger(const Program& program) : program_(program) {}

  void add_other(const Task& task) {
    for (const Op& op : task.ops) {
      for (const size_t i : open_groups_near(op)) groups_[i].open = !feeds(groups_[i], op);
    }
    groups_.push_back({.ops = task.ops, .open = false});
  }

  void add_general(const Op& op) {
    Group own{{op}, general_form(program_, op)};
    const Op general = own.general[0];
    for (const size_t i : open_groups_near(op)) {
      Group& group = groups_[i];
      group.open = !feeds(group, op);
      if ((!group.open || shares_input(group, general)) && absorb(own, group))
        group = {.open = false};
    }
    for (const Op& member : own.ops) {
      for (const Value x : member.inputs) users_[x.id].push_back(groups_.size());
      for (const Value y : member.outputs) users_[y.id].push_back(groups_.size());
    }
    groups_.push_back(std::move(own));
  }

  std::vector<Task> tasks() const {
    std::vector<Task> result;
    for (const Group& group : groups_) {
      if (!group.ops.empty()) result.push_back({.ops = group.ops});
    }
    return result;
  }

 private:
  struct Group {
    std::vector<Op> ops;
    std::vector<Op> general;
    bool open = true;
  };

  // Those that read or write one of its inputs, in order.
  std::set<size_t> open_groups_near(const Op& reader) {
    std::set<size_t> found;
    for (const Value x : reader.inputs) {
      std::erase_if(users_[x.id], [this](size_t i) { return !groups_[i].open; });
      found.insert(users_[x.id].begin(), users_[x.id].end());
    }
    return found;
  }

  static bool feeds(const Group& group, const Op& reader) {
    return std::ranges::any_of(group.ops, [&](const Op& op) {
      return std::ranges::find_first_of(op.outputs, reader.inputs) != op.outputs.end();
    });
  }

  // Whether both stream through the same tensor, which one loop would read only once.
  bool shares_input(const Group& group, const Op& reader) const {
    const auto streams = [this](const Op& op, Value x) {
      return !moves_elements(op) && std::ranges::count(op.inputs, x) > 0 &&
             program_[x].size() == size_of(domain_of(program_, op));
    };
    return std::ranges::any_of(reader.inputs, [&](Value x) {
      return streams(reader, x) &&
             std::ranges::any_of(group.general, [&](const Op& op) { return streams(op, x); });
    });
  }

  bool absorb(Group& later, const Group& earlier) const {
    std::vector<Op> general = later.general;
    prepend(general, earlier.general);
    if (!common_domain(program_, general)) return false;
    later.general = std::move(general);
    prepend(later.ops, earlier.ops);
    return true;
  }

  const Program& program_;
  std::vector<Group> groups_;                 // an absorbed one is empty
  std::map<int, std::vector<size_t>> users_;  // by tensor: places in `groups_`
};

class LoopBuilder {
 public:
  LoopBuilder(const Program& program, const Task& task, DType compute)
      : program_(program), task_(task), compute_(compute) {}

  FusedLoop build() && {
    std::vector<Op> ops;
    for (const Op& op : task_.ops)
      std::ranges::copy(general_form(program_, op), back_inserter(ops));
    const std::optional<Extents> domain = common_domain(program_, ops);
    if (!domain) throw Error(task_.name() + " cannot run as one loop");
    loop_.domain = *domain;
    for (const Op& op : ops) add_op(op);
    return std::move(loop_);
  }

 private:
  void add_op(const Op& op) {
    const Value y = op.outputs[0];
    FusedLoop::Store store{{y, op::extents_of(program_[y]), program_[y].type(compute_)}};
    if (const auto* elementwise = op.as<op::Elementwise>()) {
      store.step = add_expr(elementwise->expr, op);
    } else if (const auto* reduce = op.as<op::Reduce>()) {
      store.step = add_expr(reduce->expr, op);
      if (is_total(program_, op)) {
        store.total = reduce->kind;
      } else if (store.output.extents != reduce->domain) {
        Step step = step_of(Step::Kind::reduce, {store.step});
        step.extents[3] = 1;
        step.reduction = reduce->kind;
        store.step = add(step);
      }
    } else {
      Step step{op.is<op::Copy>() ? Step::Kind::copy : Step::Kind::concat, store.output.extents};
      if (const auto* copy = op.as<op::Copy>()) step.copy = *copy;
      for (const Value x : op.inputs) step.inputs.push_back(input(op, x));
      store.step = add(step);
    }
    steps_[y.id] = store.step;
    if (task_.stores(y)) loop_.stores.push_back(store);
  }

  int add_expr(const op::Expr& expr, const Op& op) {
    return expr.fold<int>([&](const op::Expr& node, const std::vector<int>& args) {
      if (node.fn() == op::Expr::Fn::input) return read(op, op.inputs[node.index()]);
      Step step = step_of(Step::Kind::apply, args);
      step.fn = node.fn();
      step.number = node.number();
      if (step.fn == op::Expr::Fn::coordinate) {
        step.extents[node.index()] = loop_.domain[node.index()];
      }
      return add(step);
    });
  }

  int read(const Op& op, Value x) {
    if (!steps_.contains(x.id)) {
      return add({Step::Kind::load, extents_read(program_, op, x), {}, {input(op, x)}});
    }
    // The backward pass reads the stored value, and must find what the forward pass used.
    const bool rounded = task_.stores(x) && program_[x].type(compute_) == DType::bf16;
    return rounded ? add(step_of(Step::Kind::round, {steps_[x.id]})) : steps_[x.id];
  }

  Step step_of(Step::Kind kind, const std::vector<int>& args) const {
    Step step{.kind = kind, .args = args};
    for (const int arg : args) {
      std::ranges::transform(step.extents, loop_.steps[arg].extents, step.extents.begin(),
                             std::ranges::max);
    }
    return step;
  }

  int input(const Op& op, Value x) {
    return intern(loop_.inputs, {x, extents_read(program_, op, x), program_[x].type(compute_)});
  }
  int add(const Step& step) { return intern(loop_.steps, step); }

  // Equal steps are done once.
  template <class T>
  static int intern(std::vector<T>& list, const T& item) {
    const auto index = std::ranges::find(list, item) - list.begin();
    if (index == std::ssize(list)) list.push_back(item);
    return static_cast<int>(index);
  }

  const Program& program_;
  const Task& task_;
  DType compute_;
  FusedLoop loop_;
  std::map<int, int> steps_;  // of the tensors that the loop computes
};

}  // namespace

bool is_loop(const Program& program, const Task& task) {
  return std::ranges::none_of(task.ops,
                              [&](const Op& op) { return general_form(program, op).empty(); });
}

std::vector<Task> merge_loops(const Program& program, const std::vector<Task>& tasks) {
  Merger merger(program);
  for (const Task& task : tasks) {
    if (!is_loop(program, task)) {
      merger.add_other(task);
      continue;
    }
    for (const Op& op : task.ops) merger.add_general(op);
  }
  return with_reads_and_writes(program, merger.tasks());
}

FusedLoop make_fused_loop(const Program& program, const Task& task, DType compute) {
  return LoopBuilder(program, task, compute).build();
}

}  // namespace fastnet
