#pragma once

// General ops fused into one pass over memory. The CPU interprets a FusedLoop, and the GPU compiles
// it.
//
// A loop visits every pixel of its domain, with all of that pixel's channels at hand. So a sum over
// the channels can be used at once, as layer norm does. A sum over other axes, a *total*, is whole
// only when the loop has ended.

#include <optional>
#include <vector>

#include "fastnet/graph/passes/fusion.h"

namespace fastnet {

struct FusedLoop {
  struct Operand {
    Value value;
    op::Extents extents{};
    DType type = DType::f32;

    int64_t example_size() const { return extents[1] * extents[2] * extents[3]; }
    bool operator==(const Operand&) const = default;
  };

  struct Step {
    enum class Kind {
      apply,   // `fn` of the args, with `number` as in op::Expr
      load,    // inputs[0]
      copy,    // inputs[0] through `copy`
      concat,  // the channels of the inputs
      round,   // args[0] as it is stored, in bf16
      reduce,  // args[0] combined over the channels
    };
    Kind kind = Kind::apply;
    op::Extents extents{1, 1, 1, 1};  // 1 along the axes where it does not vary
    std::vector<int> args;            // earlier steps
    std::vector<int> inputs;          // of the loop
    op::Expr::Fn fn = op::Expr::Fn::constant;
    double number = 0;
    op::Copy copy;
    op::Reduce::Kind reduction = op::Reduce::Kind::sum;

    bool operator==(const Step&) const = default;
  };

  struct Store {
    Operand output;
    int step = 0;
    std::optional<op::Reduce::Kind> total;  // all totals of a loop have the same extents
  };

  op::Extents domain{};
  std::vector<Operand> inputs;
  std::vector<Step> steps;
  std::vector<Store> stores;
};

// Whether each of the task's ops has a general form.
bool is_loop(const Program& program, const Task& task);

// Regroups the ops of the tasks that are loops, so that each loop does as much as it can with what
// it has read. Other tasks stay as they are.
std::vector<Task> merge_loops(const Program& program, const std::vector<Task>& tasks);

// Of one op, or of a task that merge_loops() made.
FusedLoop make_fused_loop(const Program& program, const Task& task, DType compute);

}  // namespace fastnet
