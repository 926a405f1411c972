#include "fastnet/cpu/tasks.h"

#include <algorithm>
#include <map>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/threads.h"
#include "fastnet/graph/passes/general_form.h"
#include "fastnet/graph/passes/loop.h"

namespace fastnet::cpu {
namespace {

template <class Kind>
concept Staged = requires(const Kind& kind, const Site& site) {
  make_stage(kind, site);
};

Product product_of(const Op& op) {
  using Pass = Product::Pass;
  const Value a = op.inputs[0];
  const Value b = op.inputs[1];
  const Value out = op.outputs[0];
  if (const auto* conv = op.as<op::Conv>()) return {Pass::forward, a, b, out, *conv};
  if (const auto* grad = op.as<op::ConvDgrad>()) return {Pass::input_grad, out, b, a, grad->conv};
  if (const auto* grad = op.as<op::ConvWgrad>()) return {Pass::weight_grad, a, out, b, grad->conv};
  if (op.is<op::Dense>()) return {Pass::forward, a, b, out};
  if (op.is<op::DenseDgrad>()) return {Pass::input_grad, out, b, a};
  return {Pass::weight_grad, a, out, b};
}

bool runs_depthwise(const Op& op, const Context& context) {
  const bool convolves = op.is<op::Conv>() || op.is<op::ConvDgrad>() || op.is<op::ConvWgrad>();
  return convolves && context.passes.depthwise && is_depthwise(product_of(op), context.program);
}

bool is_staged(const Op& op, const Context& context) {
  if (runs_depthwise(op, context)) return true;
  if (op.is<op::Conv>() || op.is<op::ConvWgrad>()) {
    const Product p = product_of(op);
    return context.passes.fold_input && is_narrow(p.conv, context.shape(p.x), context.shape(p.y));
  }
  return std::visit([]<class Kind>(const Kind&) { return Staged<Kind>; }, op.kind);
}

Stage stage_for(const Site& site) {
  if (runs_depthwise(site.op, site.context)) return make_depthwise_stage(product_of(site.op), site);
  return std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (Staged<Kind>) return make_stage(kind, site);
        return Stage{};
      },
      site.op.kind);
}

bool sums_over_rows(const Op& op) { return op.is<op::BiasGrad>() || op.is<op::ConvWgrad>(); }

int64_t rows_of(const Program& program, const Op& op) {
  return program[sums_over_rows(op) ? op.inputs[0] : op.outputs[0]].rows;
}

bool needs_whole_batch_first(const Op& op) {
  return op.is<op::BatchNormGrad>() || (op.is<op::BatchNorm>() && op.outputs.size() > 1);
}

bool is_given_whole(const Op& op, Value value) {
  if (op.is<op::Bias>() || op.is<op::Conv>() || op.is<op::ConvDgrad>()) {
    return value == op.inputs[1];
  }
  return sums_over_rows(op) && value == op.outputs[0];
}

// Takes each row through the stages of a task.
class Pipeline {
 public:
  Pipeline(const Task& task, Context& context) : rows_(rows_of(context.program, task.ops[0])) {
    WorkspacePlan workspace(context);
    std::map<int, WorkspacePlan::Array> private_rows;
    for (const Op& op : task.ops) {
      const Site site{op, context, workspace, rows_};
      stages_.push_back(stage_for(site));
      input_counts_.push_back(op.inputs.size());
      std::vector<Operand>& operands = operands_.emplace_back();
      for (const auto* values : {&op.inputs, &op.outputs}) {
        for (const Value value : *values) operands.push_back(locate(value, site, private_rows));
      }
    }
  }

  void operator()() const {
    for (const Stage& stage : stages_) {
      if (stage.before) stage.before();
    }
    parallel_for(rows_, [this](Share share) { run(share); });
    for (const Stage& stage : stages_) {
      if (stage.after) stage.after();
    }
  }

 private:
  struct Operand {
    std::byte* data = nullptr;
    size_t row_bytes = 0;
    WorkspacePlan::Array private_row;  // if `data` is null: each thread has room for one row
  };

  static Operand locate(Value value, const Site& site,
                        std::map<int, WorkspacePlan::Array>& private_rows) {
    auto* data = static_cast<std::byte*>(site.context.addresses[value.id]);
    if (is_given_whole(site.op, value)) return {data};
    const size_t row_bytes = site.context.program[value].bytes(DType::f32) / site.rows;
    if (data != nullptr) return {data, row_bytes};
    if (!private_rows.contains(value.id)) {
      private_rows[value.id] =
          site.workspace.take(ceil_div(row_bytes, sizeof(float)), thread_count());
    }
    return {.private_row = private_rows[value.id]};
  }

  void run(Share share) const {
    std::vector<void*> pointers;
    for (int64_t n = share.begin; n < share.end; ++n) {
      for (size_t s = 0; s < stages_.size(); ++s) {
        pointers.clear();
        for (const Operand& operand : operands_[s]) {
          pointers.push_back(operand.data != nullptr
                                 ? static_cast<void*>(operand.data + n * operand.row_bytes)
                                 : operand.private_row.data(share.part));
        }
        stages_[s].run({n, share.part, pointers.data(), pointers.data() + input_counts_[s]});
      }
    }
  }

  int64_t rows_;
  std::vector<Stage> stages_;
  std::vector<std::vector<Operand>> operands_;  // of each stage: inputs, then outputs
  std::vector<size_t> input_counts_;
};

Job make_custom_job(const Op& op, const Context& context) {
  const auto raw = [&](Value value) {
    const Tensor& tensor = context.program[value];
    return RawTensor{context.addresses[value.id], tensor.type(DType::f32), tensor.rows,
                     tensor.shape};
  };
  KernelArgs args{.batch = &context.batch.info, .samples = context.batch.samples.data()};
  for (const Value x : op.inputs) args.inputs.push_back(raw(x));
  for (const Value y : op.outputs) args.outputs.push_back(raw(y));
  return [kernel = op.as<op::Custom>()->cpu, args] { kernel(args); };
}

Job make_any_conv_job(const Product& product, Context& context) {
  if (context.passes.winograd && suits_winograd(product, context.program)) {
    return make_winograd_job(product, context);
  }
  if (suits_onednn(product, context.program)) return make_conv_job(product, context);
  return make_local_job(product, context);
}

}  // namespace

std::vector<Task> make_tasks(const Context& context) {
  const Program& program = context.program;
  if (!context.passes.fuse) return fuse(program, {});
  const auto can_fuse = [&](const std::vector<Op>& chain, const Op& next) {
    // A weight gradient is not whole until every row has been through.
    return is_staged(chain[0], context) && is_staged(next, context) &&
           !chain.back().is<op::ConvWgrad>() && !needs_whole_batch_first(next) &&
           rows_of(program, chain[0]) == rows_of(program, next);
  };
  return merge_loops(program, fuse(program, can_fuse));
}

Job make_job(const Task& task, Context& context) {
  const Op& op = task.ops[0];
  if (std::ranges::any_of(task.ops, is_general)) return make_loop_job(task, context);
  if (is_staged(op, context)) return Pipeline(task, context);
  return std::visit(
      [&]<class Kind>(const Kind& /*kind*/) {
        if constexpr (op::OneOf<Kind, op::Conv, op::ConvDgrad, op::ConvWgrad>) {
          return make_any_conv_job(product_of(op), context);
        } else if constexpr (op::OneOf<Kind, op::Dense, op::DenseDgrad, op::DenseWgrad>) {
          return make_dense_job(product_of(op), context);
        } else if constexpr (op::OneOf<Kind, op::Custom>) {
          return make_custom_job(op, context);
        } else {
          static_assert(
              Staged<Kind> || op::OneOf<Kind, op::Elementwise, op::Reduce, op::Copy, op::Concat>,
              "the CPU has no kernel for this op");
          return Job{};  // not reached: these were sent on above
        }
      },
      op.kind);
}

}  // namespace fastnet::cpu
