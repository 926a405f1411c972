#include "fastnet/cuda/tail.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/cuda/sizes.h"

namespace fastnet::cuda {
namespace {

void set_columns(Tail& tail, const Tensor& tensor, int64_t columns) {
  // Rows are counted in 32 bits, with room for a grid's stride.
  constexpr int64_t kMostRows = int64_t{15} << 27;
  if (tensor.size() / columns > kMostRows) {
    throw InputError(fmt::format("a batch of {} x {} has over {} pixels; lower --batch-size",
                                 tensor.rows, to_string(tensor.shape), kMostRows));
  }
  tail.columns = static_cast<int>(columns);
  tail.rows = static_cast<int>(tensor.size() / columns);
  tail.rows_per_example = static_cast<int>(tensor.shape.size() / columns);
}

}  // namespace

Tail plain_tail(const Lowering& lowering, Value out) {
  Tail tail{.type = lowering.type(out), .out = out};
  set_columns(tail, lowering.program[out], lowering.shape(out).channels);
  return tail;
}

Tail make_tail(const Lowering& lowering, const Task& task, std::span<const Op> ops) {
  const Op& last = ops.back();
  const Value value = last.is<op::BiasGrad>() ? last.inputs[0] : last.outputs[0];
  Tail tail = plain_tail(lowering, value);
  if (!task.stores(value)) tail.out = {};
  for (const Op& op : ops) {
    if (op.is<op::Bias>()) {
      tail.bias = op.inputs[1];
      tail.bias_type = lowering.type(tail.bias);
    } else if (const auto* grad = op.as<op::ReluGrad>()) {
      tail.relu_output = op.inputs[1];
      tail.relu_output_floor = grad->floor;
    } else if (const auto* dropout = op.as<op::Dropout>()) {
      tail.dropout = *dropout;
    } else if (const auto* relu = op.as<op::Relu>()) {
      tail.floor = relu->floor;
    } else if (op.is<op::BiasGrad>()) {
      tail.totals = op.outputs[0];
      tail.totals_type = lowering.type(tail.totals);
    }
  }
  if (const Value per_column = tail.bias ? tail.bias : tail.totals) {
    set_columns(tail, lowering.program[value], lowering.program[per_column].size());
  }
  return tail;
}

void plan_grid(Tail& tail, int multiprocessors, bool whole_rows) {
  constexpr int kFewRows = 512;
  constexpr int kNarrowBlock = 4;
  constexpr int kMostGridRows = 65535;

  const int packs = tail.columns % kPack == 0 ? tail.columns / kPack : tail.columns;
  // With few rows, tall blocks total whole columns, and save the second launch.
  const bool tall = tail.totals && tail.rows <= kFewRows && !whole_rows;
  const int width = std::min(packs, tall ? kNarrowBlock : kThreads);
  const int height = kThreads / width;
  const int across = ceil_div(packs, width);
  int down = std::min(ceil_div(tail.rows, height), kMostGridRows);
  if (tail.totals) {
    down = tall ? 1 : std::min(down, ceil_div(multiprocessors * kSweepBlocksPerSm, across));
  }
  tail.block = dim3(width, height);
  tail.grid = dim3(across, down);
}

void add_sweep(Lowering& lowering, Launch launch, Tail tail, bool whole_rows, SweepRun run) {
  plan_grid(tail, lowering.multiprocessors(), whole_rows);
  const Tail whole = tail;
  const int parts = static_cast<int>(tail.grid.y);
  if (tail.totals && parts > 1) {
    tail.totals = lowering.floats(int64_t{parts} * tail.columns);
    tail.totals_type = DType::f32;
    std::ranges::replace(launch.writes, whole.totals, tail.totals);
  }
  const std::string name = launch.name;
  launch.run = [tail, run = std::move(run)](const Context& c) { run(tail, c); };
  lowering.add(std::move(launch));

  if (tail.totals == whole.totals) return;
  lowering.add({name.substr(0, name.rfind(':')) + ": bias_grad totals",
                Lane::chores,
                {tail.totals},
                {whole.totals},
                [=, partial = tail.totals](const Context& c) {
                  launch_column_sums(c.at<float>(partial), parts, whole.columns, c.at(whole.totals),
                                     whole.totals_type, c.stream);
                }});
}

void add_sweep(Lowering& lowering, const Task& task, const Tail& tail, bool whole_rows,
               SweepRun run) {
  const Lane lane = task.ops[0].is<op::BiasGrad>() ? Lane::chores : Lane::main;
  add_sweep(lowering, {task.name(), lane, task.reads, task.writes}, tail, whole_rows,
            std::move(run));
}

}  // namespace fastnet::cuda
