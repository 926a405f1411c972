// The general ops, and the ops that are spelt as them.

#include <algorithm>
#include <memory>

#include "fastnet/cpu/evaluator.h"
#include "fastnet/cpu/gemm.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {

Job make_loop_job(const Task& task, Context& context) {
  WorkspacePlan workspace(context);
  const auto evaluator = std::make_shared<const Evaluator>(
      make_fused_loop(context.program, task, DType::f32), context, workspace);
  const auto run = [evaluator, &context](Share share) {
    const FusedLoop& loop = evaluator->loop();
    std::vector<void*> pointers;
    for (int64_t n = share.begin; n < share.end; ++n) {
      const auto add = [&](const FusedLoop::Operand& x) {
        pointers.push_back(context.floats(x.value) + (x.extents[0] > 1 ? n : 0) * x.example_size());
      };
      pointers.clear();
      for (const FusedLoop::Operand& input : loop.inputs) add(input);
      for (const FusedLoop::Store& store : loop.stores) add(store.output);
      evaluator->run({n, share.part, pointers.data(), pointers.data() + loop.inputs.size()});
    }
  };
  return [=] {
    evaluator->begin();
    parallel_for(evaluator->loop().domain[0], run);
    evaluator->finish();
  };
}

Stage make_elementwise_stage(const Site& site) {
  const Op& op = site.op;
  const auto evaluator = std::make_shared<const Evaluator>(
      make_fused_loop(site.context.program, {{op}, op.inputs, op.outputs}, DType::f32),
      site.context, site.workspace);
  std::vector<ptrdiff_t> places;
  for (const FusedLoop::Operand& input : evaluator->loop().inputs) {
    places.push_back(std::ranges::find(op.inputs, input.value) - op.inputs.begin());
  }
  return {[=](const Row& row) {
    std::vector<void*> inputs(places.size());
    std::ranges::transform(places, inputs.begin(), [&](ptrdiff_t i) { return row.inputs[i]; });
    evaluator->run({row.index, row.part, inputs.data(), row.outputs});
  }};
}

Stage make_stage(const op::Max& /*max*/, const Site& site) { return make_elementwise_stage(site); }

Stage make_stage(const op::MaxGrad& /*grad*/, const Site& site) {
  return make_elementwise_stage(site);
}

Stage make_stage(const op::Matmul& matmul, const Site& site) {
  const bool turns_a = matmul.form == op::Matmul::Form::transpose_a;
  const bool turns_b = matmul.form == op::Matmul::Form::transpose_b;
  return {[=, a = site.in_shape(0), b = site.in_shape(1), y = site.out_shape()](const Row& row) {
    for (int h = 0; h < y.height; ++h) {
      gemm(y.width, y.channels, turns_a ? a.width : a.channels,
           {row.in(0) + a.index(0, h, 0), a.channels, turns_a},
           {row.in(1) + b.index(0, h, 0), b.channels, turns_b}, row.out() + y.index(0, h, 0),
           y.channels);
    }
  }};
}

}  // namespace fastnet::cpu
