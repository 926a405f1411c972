#include "fastnet/cuda/kernels/epilogue.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

void set_columns(ElementwiseEpilogue& epilogue, const Tensor& tensor, int64_t columns) {
  // Rows are counted in 32 bits, with room for a grid's stride.
  constexpr int64_t kMostRows = int64_t{15} << 27;
  if (tensor.size() / columns > kMostRows) {
    throw InputError(fmt::format("a batch of {} x {} has over {} pixels; lower --batch-size",
                                 tensor.rows, to_string(tensor.shape), kMostRows));
  }
  epilogue.columns = static_cast<int>(columns);
  epilogue.rows = static_cast<int>(tensor.size() / columns);
  epilogue.rows_per_example = static_cast<int>(tensor.shape.size() / columns);
}

}  // namespace

ElementwiseEpilogue plain_epilogue(const Lowering& lowering, Value out) {
  ElementwiseEpilogue epilogue{.type = lowering.type(out), .out = out};
  set_columns(epilogue, lowering.program[out], lowering.shape(out).channels);
  return epilogue;
}

ElementwiseEpilogue make_epilogue(const Lowering& lowering, const Task& task,
                                  std::span<const Op> ops) {
  const Op& last = ops.back();
  const Value value = last.is<op::BiasGrad>() ? last.inputs[0] : last.outputs[0];
  ElementwiseEpilogue epilogue = plain_epilogue(lowering, value);
  if (!task.stores(value)) epilogue.out = {};
  for (const Op& op : ops) {
    if (op.is<op::Bias>()) {
      epilogue.bias = op.inputs[1];
      epilogue.bias_type = lowering.type(epilogue.bias);
    } else if (const auto* grad = op.as<op::ReluGrad>()) {
      epilogue.relu_output = op.inputs[1];
      epilogue.relu_output_floor = grad->floor;
    } else if (const auto* dropout = op.as<op::Dropout>()) {
      epilogue.dropout = *dropout;
    } else if (const auto* relu = op.as<op::Relu>()) {
      epilogue.floor = relu->floor;
    } else if (op.is<op::BiasGrad>()) {
      epilogue.totals = op.outputs[0];
      epilogue.totals_type = lowering.type(epilogue.totals);
    }
  }
  if (const Value per_column = epilogue.bias ? epilogue.bias : epilogue.totals) {
    set_columns(epilogue, lowering.program[value], lowering.program[per_column].size());
  }
  return epilogue;
}

void plan_grid(ElementwiseEpilogue& epilogue, int multiprocessors, bool whole_rows) {
  constexpr int kFewRows = 512;
  constexpr int kNarrowBlock = 4;
  constexpr int kMostGridRows = 65535;

  const int packs = epilogue.columns % kPack == 0 ? epilogue.columns / kPack : epilogue.columns;
  // With few rows, tall blocks total whole columns, and save the second launch.
  const bool tall = epilogue.totals && epilogue.rows <= kFewRows && !whole_rows;
  const int width = std::min(packs, tall ? kNarrowBlock : kThreads);
  const int height = kThreads / width;
  const int across = ceil_div(packs, width);
  int down = std::min(ceil_div(epilogue.rows, height), kMostGridRows);
  if (epilogue.totals) {
    down = tall ? 1 : std::min(down, ceil_div(multiprocessors * kElementwiseBlocksPerSm, across));
  }
  epilogue.block = dim3(width, height);
  epilogue.grid = dim3(across, down);
}

void add_elementwise(Lowering& lowering, Launch launch, ElementwiseEpilogue epilogue,
                     bool whole_rows, ElementwiseRun run) {
  plan_grid(epilogue, lowering.multiprocessors(), whole_rows);
  const ElementwiseEpilogue whole = epilogue;
  const int parts = static_cast<int>(epilogue.grid.y);
  if (epilogue.totals && parts > 1) {
    epilogue.totals = lowering.floats(int64_t{parts} * epilogue.columns);
    epilogue.totals_type = DType::f32;
    std::ranges::replace(launch.writes, whole.totals, epilogue.totals);
  }
  const std::string name = launch.name;
  launch.run = [epilogue, run = std::move(run)](const Context& c) { run(epilogue, c); };
  lowering.add(std::move(launch));

  if (epilogue.totals == whole.totals) return;
  lowering.add({name.substr(0, name.rfind(':')) + ": bias_grad totals",
                Lane::chores,
                {epilogue.totals},
                {whole.totals},
                [=, partial = epilogue.totals](const Context& c) {
                  launch_column_sums(c.at<float>(partial), parts, whole.columns, c.at(whole.totals),
                                     whole.totals_type, c.stream);
                }});
}

void add_elementwise(Lowering& lowering, const Task& task, const ElementwiseEpilogue& epilogue,
                     bool whole_rows, ElementwiseRun run) {
  const Lane lane = task.ops[0].is<op::BiasGrad>() ? Lane::chores : Lane::main;
  add_elementwise(lowering, {task.name(), lane, task.reads, task.writes}, epilogue, whole_rows,
                  std::move(run));
}

}  // namespace fastnet::cuda
