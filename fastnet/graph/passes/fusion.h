#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet {

// Ops that a back end runs as one kernel.
struct Task {
  std::vector<Op> ops;
  std::vector<Value> reads;   // what the ops need from outside
  std::vector<Value> writes;  // what is needed outside; other outputs need never reach memory

  bool stores(Value value) const;
  // The first op of a kind, or null.
  template <class Kind>
  const Op* find() const {
    for (const Op& op : ops) {
      if (op.is<Kind>()) return &op;
    }
    return nullptr;
  }
  std::string name() const;  // "conv1: conv + bias + relu"
};

// Says whether a back end has a kernel for `chain` followed by `next`.
using CanFuse = std::function<bool(const std::vector<Op>& chain, const Op& next)>;

// Groups a program's ops into tasks, in running order. An op may join a chain if its first input
// is the chain's current value, and its other inputs exist before the chain starts. The current
// value is the first output of the chain's last op, not counting a BiasGrad, which only looks on.
// A Sum may join by any of its inputs, which then becomes its first.
// With an empty `can_fuse`, each op is a task.
std::vector<Task> fuse(const Program& program, const CanFuse& can_fuse);

// Works out `reads` and `writes` for all of a program's tasks.
std::vector<Task> with_reads_and_writes(const Program& program, std::vector<Task> tasks);

}  // namespace fastnet
