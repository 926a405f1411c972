#include <algorithm>
#include <limits>

#include "fastnet/core/portable.h"
#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/kernels/depthwise.h"
#include "fastnet/cuda/kernels/gemm_operands.h"

namespace fastnet::cuda {
namespace {

// The pairs of channels across a block that leave the fewest threads idle.
int block_width(int pairs) {
  const auto busy = [pairs](int width) {
    const int height = kDepthwiseThreads / width;
    return static_cast<double>(pairs) * height / ceil_div(pairs, width);
  };
  return std::max({32, std::min(pairs, 64), 24, 16},
                  [&](int a, int b) { return busy(a) < busy(b); });
}

DepthwiseTiles make_tiles(const Lowering& lowering, const Task& task, bool joint) {
  const Window& window = conv_of(task.ops[0])->window;
  const GemmOperands operands(task);
  DepthwiseTiles t{window.size.width, window.stride.width, window.padding,
                   lowering.shape(operands.x), lowering.shape(operands.y)};
  t.rows = t.y.height;
  t.across = ceil_div(t.y.width, kStrip);
  if (operands.direction == Direction::input_grad) {
    t.rows = ceil_div(t.x.height + t.padding.height % t.stride, t.stride);
    t.across = ceil_div(t.x.width + t.padding.width % t.stride, kStrip);
  }
  const int pairs = t.x.channels / 2;
  const int width = block_width(pairs);
  const int height = kDepthwiseThreads / width;
  const int groups = ceil_div(pairs, width);
  const int resident =
      lowering.multiprocessors() * depthwise_blocks_per_sm(t.size, t.stride, joint);
  const int most_blocks = std::max(resident / groups, 1);

  // Short tiles share the work out evenly, and tall ones repeat fewer rows at their edges.
  const int strips = static_cast<int>(lowering.program[operands.x].rows) * t.across;
  int least_steps = std::numeric_limits<int>::max();
  for (int rows = t.rows; rows >= 1; --rows) {
    const int turns = ceil_div(strips * ceil_div(t.rows, rows), most_blocks * height);
    const int steps = turns * (rows + ceil_div(t.size, t.stride));
    if (steps >= least_steps) continue;
    least_steps = steps;
    t.tile_rows = rows;
  }
  t.down = ceil_div(t.rows, t.tile_rows);
  t.count = strips * t.down;
  t.block = dim3(width, height);
  t.grid = dim3(groups, std::min(most_blocks, ceil_div(t.count, height)));
  return t;
}

// The filters' gradient that the kernel of `dgrad` can find too, or null.
const Task* joint_wgrad(const Lowering& lowering, const Task& dgrad) {
  const Window& window = conv_of(dgrad.ops[0])->window;
  const GemmOperands operands(dgrad);
  if (window.size.width > kMostJointSize) return nullptr;
  for (const Task* reader : lowering.tasks.readers(operands.y)) {
    const Op& op = reader->ops[0];
    if (reader < &dgrad || !op.is<op::ConvWgrad>() || op.inputs[1] != operands.y ||
        !suits_depthwise(lowering, *reader) || lowering.absorbed.contains(reader)) {
      continue;
    }
    // In a transposed convolution `dgrad` is the forward pass, and the other factor comes later.
    const Task* source = lowering.tasks.writer(op.inputs[0]);
    if (source != nullptr && source >= &dgrad) continue;
    const Window& other = conv_of(op)->window;
    if (other.size == window.size && other.stride == window.stride &&
        other.padding == window.padding &&
        lowering.shape(op.inputs[0]) == lowering.shape(operands.x)) {
      return reader;
    }
  }
  return nullptr;
}

}  // namespace

bool suits_depthwise(const Lowering& lowering, const Task& task) {
  const op::Conv* conv = conv_of(task.ops[0]);
  if (conv == nullptr || conv->local || !lowering.options.passes.depthwise ||
      lowering.compute_type() != DType::bf16) {
    return false;
  }
  const auto& [size, stride, padding, dilation] = conv->window;
  const GemmOperands operands(task);
  const int channels = lowering.shape(operands.x).channels;
  // Offsets within an image, and pixels in all, are counted in 32 bits.
  const auto fits = [&](Value value) {
    constexpr int64_t kMost = 1 << 30;
    return lowering.shape(value).size() < kMost &&
           lowering.program[value].size() / channels < kMost;
  };
  const bool bias_only =
      task.ops.size() == 1 || (task.ops.size() == 2 && task.ops[1].is<op::Bias>());
  return conv->groups == channels && lowering.shape(operands.y).channels == channels &&
         channels % 2 == 0 && size.height == size.width &&
         (size.width == 3 || size.width == 5 || size.width == 7) && stride.height == stride.width &&
         stride.width <= 2 && dilation == Extent{1, 1} && padding.height >= 0 &&
         padding.width >= 0 && fits(operands.x) && fits(operands.y) &&
         (bias_only || task.ops.back().is<op::Relu>());
}

void lower_depthwise(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const Task* joint = op.is<op::ConvDgrad>() ? joint_wgrad(lowering, task) : nullptr;
  const bool is_joint = joint != nullptr;
  if (is_joint) lowering.absorbed.insert(joint);
  const DepthwiseTiles tiles = make_tiles(lowering, task, is_joint);
  const Task& last = is_joint ? *joint : task;
  std::optional<FilterGradient> filters;
  if (last.ops[0].is<op::ConvWgrad>()) filters.emplace(lowering, last, tiles);

  Launch launch;
  if (op.is<op::Conv>()) {
    launch = depthwise_fprop(lowering, task, tiles);
  } else if (op.is<op::ConvDgrad>()) {
    launch = depthwise_dgrad(lowering, task, tiles, filters);
  } else if (filters) {
    launch = depthwise_wgrad(task, tiles, *filters);
  }
  launch.name.insert(launch.name.find(": ", op.layer.size()) + 2, "depthwise ");
  launch.flops = lowering.program.flops(op) * (is_joint ? 2 : 1);
  lowering.add(std::move(launch));
  if (filters) filters->add_totals(lowering, last);
}

}  // namespace fastnet::cuda
