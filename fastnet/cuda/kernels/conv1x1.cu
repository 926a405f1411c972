#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/kernels/conv1x1.cuh"
#include "fastnet/cuda/kernels/conv1x1.h"
#include "fastnet/cuda/kernels/gemm.h"
#include "fastnet/cuda/kernels/outer_products.h"

namespace fastnet::cuda {
namespace {

using SumsSink = GradientSums<bf16, kPack, false, true>;
using PlainSumsSink = GradientSums<bf16, kPack, false, false>;

// Beyond this depth the libraries win, whatever the epilogue saves.
constexpr int kMostDepth = 1024;

ColumnGrid grid_for(const Lowering& lowering, Value out) {
  const ElementwiseEpilogue matrix = plain_epilogue(lowering, out);
  return product_grid(matrix.rows, matrix.columns, lowering.multiprocessors());
}

void launch_gradient(const ColumnGrid& grid, const Product& product, const GradientSumsPlan& plan,
                     Value partial, const Context& c) {
  if (plan.is_residual()) {
    return launch_product<true>(grid, product, SumsSink(plan, c), c.at<float2>(partial), c.stream);
  }
  launch_product<true>(grid, product, PlainSumsSink(plan, c), c.at<float2>(partial), c.stream);
}

void add_race(Lowering& lowering, Launch launch, LibraryCall call) {
  if (lowering.shape(call.a).channels > kMostDepth) call.ours = nullptr;
  add_library_call(lowering, std::move(launch), call);
}

// How many tensors of the size of `out` the launch reads, which the winner of a race depends on.
std::string describe_reads(const Lowering& lowering, const Launch& launch, Value out) {
  const auto is_large = [&](Value x) { return x && lowering.bytes(x) == lowering.bytes(out); };
  return "; sums from " + std::to_string(std::ranges::count_if(launch.reads, is_large));
}

void add_with_moments(Lowering& lowering, Launch launch, LibraryCall call) {
  const ColumnGrid grid = grid_for(lowering, call.out);
  const Value partial = offer_sums(lowering, call.out, grid.grid.y);
  const int positions = static_cast<int>(lowering.shape(call.out).positions());
  call.ours = [=, x = call.a, w = call.b, y = call.out,
               depth = lowering.shape(call.a).channels](const Context& c) {
    launch_product<false>(grid, {grid.rows, grid.columns, {c.at<bf16>(x), c.at<bf16>(w), depth}},
                          StoreMoments<kPack>{c.input, positions, c.at<bf16>(y)},
                          c.at<float2>(partial), c.stream);
  };
  call.then = [=, y = PiecesPlan(lowering, {call.out})](const Context& c) {
    sum_columns(grid, FromMemory<bf16, StoreMoments<kPack>, 8>{{y, c}, {c.input, positions}},
                c.at<float2>(partial), c.stream);
  };
  call.problem += "; statistics";
  launch.name += " + statistics";
  launch.writes = {partial};
  add_race(lowering, std::move(launch), call);
}

void add_with_gradient_sums(Lowering& lowering, Launch launch, LibraryCall call,
                            const NormGradTask& grad) {
  const ColumnGrid grid = grid_for(lowering, call.out);
  const GradientSumsPlan plan(lowering, grad);
  const Value partial = offer_gradient_sums(lowering, grad, grid.grid.y);
  call.ours = [=, dy = call.a, w = call.b,
               depth = lowering.shape(call.a).channels](const Context& c) {
    launch_gradient(grid, {grid.rows, grid.columns, {c.at<bf16>(dy), c.at<bf16>(w), depth}}, plan,
                    partial, c);
  };
  // A library leaves dx where g belongs, and the pass works in place.
  call.out = grad.g;
  GradientSumsPlan in_place = plan;
  if (grad.g == grad.dy) in_place.grad.g = {};
  call.then = [=, dx = PiecesPlan(lowering, {grad.g})](const Context& c) {
    auto* sums = c.at<float2>(partial);
    if (in_place.is_residual()) {
      return sum_columns(grid, FromMemory<bf16, SumsSink, 4>{{dx, c}, {in_place, c}}, sums,
                         c.stream);
    }
    sum_columns(grid, FromMemory<bf16, PlainSumsSink, 4>{{dx, c}, {in_place, c}}, sums, c.stream);
  };
  launch.name += " + the norm's sums";
  launch.writes = {partial};
  plan.add_tensors(launch);
  call.problem += describe_reads(lowering, launch, grad.g);
  add_race(lowering, std::move(launch), call);
}

// Without sums, for the narrow shapes that the libraries' tiles fit badly.
std::function<void(const Context&)> plain_product(const Lowering& lowering, const LibraryCall& call,
                                                  Direction direction) {
  GradientSumsPlan only_store;
  only_store.grad.g = call.out;
  return [=, grid = grid_for(lowering, call.out), a = call.a, w = call.b, out = call.out,
          depth = lowering.shape(call.a).channels](const Context& c) {
    const Product product{grid.rows, grid.columns, {c.at<bf16>(a), c.at<bf16>(w), depth}};
    if (direction == Direction::input_grad) {
      return launch_gradient(grid, product, only_store, {}, c);
    }
    launch_product<false>(grid, product, StoreMoments<kPack>{c.input, 0, c.at<bf16>(out)}, nullptr,
                          c.stream);
  };
}

bool has_whole_packs(const Lowering& lowering, const GemmOperands& operands) {
  return lowering.compute_type() == DType::bf16 &&
         lowering.shape(operands.x).channels % kPack == 0 &&
         lowering.shape(operands.y).channels % kPack == 0;
}

}  // namespace

bool is_pointwise(const Window& window, Shape x, Shape y) {
  return window.size == Extent{1, 1} && window.stride == Extent{1, 1} &&
         window.padding == Extent{0, 0} && x.height == y.height && x.width == y.width;
}

bool suits_conv1x1(const Lowering& lowering, const Task& task) {
  const op::Conv* conv = conv_of(task.ops[0]);
  if (conv == nullptr || conv->local || conv->groups != 1 || task.ops.size() > 1) return false;
  const GemmOperands operands(task);
  return is_pointwise(conv->window, lowering.shape(operands.x), lowering.shape(operands.y)) &&
         has_whole_packs(lowering, operands);
}

void add_conv1x1(Lowering& lowering, const Task& task, GemmOperands operands,
                 const LibraryCall& cudnn) {
  LibraryCall call = pixel_matmul(lowering, operands);
  call.candidates = [first = call.candidates, second = cudnn.candidates](Epilogue epilogue) {
    return interleaved(first(epilogue), second(epilogue));
  };
  if (task.ops.size() > 1 || !has_whole_packs(lowering, operands)) {
    return add_library_call(lowering, task, call);
  }
  if (operands.direction == Direction::weight_grad) {
    return add_library_call(lowering, task, with_outer_products(lowering, call));
  }

  const Launch launch{.name = task.name(), .flops = lowering.program.flops(task.ops[0])};
  if (operands.direction == Direction::forward) {
    if (wants_moments(lowering, call.out)) return add_with_moments(lowering, launch, call);
  } else if (const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, call.out)) {
    return add_with_gradient_sums(lowering, launch, call, *grad);
  }
  call.ours = plain_product(lowering, call, operands.direction);
  add_race(lowering, launch, call);
}

void add_folded_product(Lowering& lowering, const Task& task, const FoldedNorm& folded) {
  const ColumnGrid grid = grid_for(lowering, folded.norm.y);
  const NormalisePlan plan(lowering, folded.norm);
  Launch launch{task.name() + " + the conv before", Lane::main, {folded.x(), folded.w()}};
  plan.add_tensors(launch);
  launch.flops = lowering.program.flops(folded.conv->ops[0]);
  launch.run = [=, x = folded.x(), w = folded.w(),
                depth = lowering.shape(folded.x()).channels](const Context& c) {
    launch_product<false>(grid, {grid.rows, grid.columns, {c.at<bf16>(x), c.at<bf16>(w), depth}},
                          Normalise<bf16, kPack, false>(plan, c), nullptr, c.stream);
  };
  lowering.add(std::move(launch));
}

void add_folded_dgrad(Lowering& lowering, const FoldedNorm& folded, Value scaled_w, Value centred_x,
                      Value correction, Value bias) {
  const Value dx = folded.dgrad->ops[0].outputs[0];
  const ColumnGrid grid = grid_for(lowering, dx);
  Launch launch{folded.dgrad->name() + " + the norm after",
                Lane::main,
                {folded.grad.g, scaled_w, centred_x, correction, bias}};
  GradientSumsPlan plan;
  plan.grad.g = dx;
  Value partial;
  if (const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, dx)) {
    plan = {lowering, *grad};
    partial = offer_gradient_sums(lowering, *grad, grid.grid.y);
    launch.name += " + the norm's sums";
    launch.writes = {partial};
  }
  plan.add_tensors(launch);
  launch.flops = lowering.program.flops(folded.dgrad->ops[0]);
  launch.run = [=, grad = folded.grad](const Context& c) {
    const int depth = grid.columns;
    const Product product{grid.rows,
                          grid.columns,
                          {c.at<bf16>(centred_x), c.at<bf16>(correction), depth},
                          {c.at<bf16>(grad.g), c.at<bf16>(scaled_w), grad.columns},
                          c.at<float>(bias),
                          c.input,
                          grad.positions};
    launch_gradient(grid, product, plan, partial, c);
  };
  lowering.add(std::move(launch));
}

}  // namespace fastnet::cuda
