#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/kernels/conv1x1.cuh"
#include "fastnet/cuda/kernels/fused_conv.h"
#include "fastnet/cuda/kernels/implicit_gemm.cuh"

namespace fastnet::cuda {
namespace {

// The host's half of GemmArguments.
struct GemmPlan {
  struct Term {
    Value x;
    Value w;
    int depth = 0;
  };
  ConvProblem problem;
  ColumnGrid grid;  // of conv1x1.cuh, and of the pass that follows a library
  Term first;
  Term second;
  Value bias;
  DType bias_type = DType::f32;
  float floor = kNoFloor;
  Value partial;

  GemmPlan(const Lowering& lowering, const ConvProblem& conv, const LibraryCall& call)
      : problem(conv),
        grid(product_grid(plain_epilogue(lowering, call.out).rows,
                          lowering.shape(call.out).channels, lowering.multiprocessors())),
        first{call.a, call.b, lowering.shape(call.a).channels} {}

  int positions() const { return static_cast<int>(grid.rows / problem.batch); }

  GemmArguments arguments(const Context& c) const {
    const auto term = [&](const Term& t) {
      return GemmTerm{c.at<bf16>(t.x), c.at<bf16>(t.w), t.depth};
    };
    return {grid.rows,
            grid.columns,
            term(first),
            term(second),
            {{c.at(bias), bias_type}, floor, c.input, positions()},
            c.at<float2>(partial),
            static_cast<int>(grid.grid.y)};
  }
};

// Here and below, with_sink(context, body) calls `body` with the launch's sink.
template <bool kGradient, class WithSink>
Algorithm wgmma_kernel(const Lowering& lowering, const GemmPlan& plan, const SlotGrid& slots,
                       bool wide, WithSink with_sink) {
  const int groups = plan.problem.groups;
  const int filters = plan.problem.y.channels;
  const int taps = slots.window.size.height * slots.window.size.width;
  const auto run = [=, multiprocessors = lowering.multiprocessors()](const Operands& o,
                                                                     cudaStream_t stream) {
    GemmArguments arguments = plan.arguments(*o.context);
    if (groups > 1) {
      auto* expanded = static_cast<bf16*>(o.workspace);
      expand_groups(arguments.first.w, filters, taps, filters / groups, expanded, stream);
      arguments.first.w = expanded;
    }
    const ImplicitGemm gemm(slots, arguments, kGradient, wide, groups > 1);
    with_sink(*o.context, [&](const auto& sink) {
      launch_implicit_gemm<kGradient>(gemm, sink, multiprocessors, stream);
    });
  };
  return {wide ? "our wgmma, wide" : "our wgmma, tall",
          groups > 1 ? size_t{kTileRowBytes} * filters * taps : 0, run};
}

// The most promising first.
template <bool kGradient, class WithSink>
std::vector<Algorithm> own_kernels(const Lowering& lowering, const GemmPlan& plan,
                                   WithSink with_sink) {
  constexpr int kMostMmaDepth = 1024;  // beyond it the libraries win, whatever the epilogue saves
  const ConvProblem& problem = plan.problem;
  std::vector<Algorithm> kernels;
  if (const auto slots = SlotGrid::of(problem); slots && has_wgmma(lowering)) {
    kernels.push_back(wgmma_kernel<kGradient>(lowering, plan, *slots, false, with_sink));
    if (problem.groups == 1 && plan.grid.columns > kTileChannels) {
      const bool fills_wide = ceil_div(plan.grid.columns, kTileChannels) % 2 == 0;
      kernels.insert(fills_wide ? kernels.begin() : kernels.end(),
                     wgmma_kernel<kGradient>(lowering, plan, *slots, true, with_sink));
    }
  }
  const bool suits_mma = problem.groups == 1 &&
                         is_pointwise(problem.window, problem.x, problem.y) &&
                         (kGradient || !plan.bias) && plan.first.depth <= kMostMmaDepth;
  if (!suits_mma) return kernels;
  kernels.push_back({"our mma", 0, [=](const Operands& o, cudaStream_t stream) {
                       with_sink(*o.context, [&](const auto& sink) {
                         launch_product<kGradient>(plan.grid, plan.arguments(*o.context), sink,
                                                   stream);
                       });
                     }});
  return kernels;
}

// Without a tensor for partial sums, it only stores.
std::vector<Algorithm> forward_kernels(const Lowering& lowering, const GemmPlan& plan, Value y) {
  const int positions = plan.partial ? plan.positions() : 0;
  return own_kernels<false>(lowering, plan, [=](const Context& c, auto body) {
    body(StoreMoments<kPack>{c.input, positions, c.at<bf16>(y)});
  });
}

template <class Body>
void with_gradient_sink(const GradientSumsPlan& sums, const Context& c, Body body) {
  if (sums.x.values.empty()) return body(GradientSums<bf16, kPack, false, true, false>(sums, c));
  if (sums.is_residual()) return body(GradientSums<bf16, kPack, false, true>(sums, c));
  body(GradientSums<bf16, kPack, false, false>(sums, c));
}

std::vector<Algorithm> gradient_kernels(const Lowering& lowering, const GemmPlan& plan,
                                        const GradientSumsPlan& sums) {
  return own_kernels<true>(lowering, plan,
                           [=](const Context& c, auto body) { with_gradient_sink(sums, c, body); });
}

GradientSumsPlan only_storing(Value dx) {
  GradientSumsPlan sums;
  sums.grad.g = dx;
  return sums;
}

struct StoreFirstTotal {
  AnyTensor totals;

  __device__ void operator()(int column, float first, float /*second*/) const {
    totals.set(column, first);
  }
};

// Adds the sink's tensors, and tells races apart by how many of the size of `out` they read.
void note_gradient_sums(const Lowering& lowering, const GradientSumsPlan& sums, Value partial,
                        Launch& launch, LibraryCall& call) {
  launch.writes.push_back(partial);
  sums.add_tensors(launch);
  const auto is_large = [&](Value x) { return x && lowering.bytes(x) == lowering.bytes(call.out); };
  call.problem += "; sums from " + std::to_string(std::ranges::count_if(launch.reads, is_large));
}

void add_with_moments(Lowering& lowering, Launch launch, LibraryCall call, GemmPlan plan) {
  plan.partial = offer_sums(lowering, call.out, plan.grid.grid.y);
  call.ours = forward_kernels(lowering, plan, call.out);
  call.then = [=, y = PiecesPlan(lowering, {call.out})](const Context& c) {
    sum_columns(plan.grid,
                FromMemory<bf16, StoreMoments<kPack>, 8>{{y, c}, {c.input, plan.positions()}},
                c.at<float2>(plan.partial), c.stream);
  };
  call.problem += "; statistics";
  launch.name += " + statistics";
  launch.writes = {plan.partial};
  add_library_call(lowering, std::move(launch), call);
}

// A library leaves dx where g belongs, and a pass then works `in_place`.
void add_gradient_race(Lowering& lowering, Launch launch, LibraryCall call, const GemmPlan& plan,
                       const GradientSumsPlan& sums, const GradientSumsPlan& in_place) {
  call.ours = gradient_kernels(lowering, plan, sums);
  call.out = sums.grad.g;
  call.then = [=, dx = PiecesPlan(lowering, {call.out})](const Context& c) {
    with_gradient_sink(in_place, c, [&]<class Sink>(const Sink& sink) {
      sum_columns(plan.grid, FromMemory<bf16, Sink, Sink::kRowsAhead>{{dx, c}, sink},
                  c.at<float2>(plan.partial), c.stream);
    });
  };
  note_gradient_sums(lowering, sums, plan.partial, launch, call);
  add_library_call(lowering, std::move(launch), call);
}

void add_with_gradient_sums(Lowering& lowering, Launch launch, LibraryCall call, GemmPlan plan,
                            const NormGradTask& grad) {
  const GradientSumsPlan sums(lowering, grad);
  GradientSumsPlan in_place = sums;
  if (grad.g == grad.dy || masks_again(lowering, grad)) in_place.grad.g = {};
  plan.partial = offer_gradient_sums(lowering, grad, plan.grid.grid.y);
  launch.name += " + the norm's sums";
  add_gradient_race(lowering, std::move(launch), std::move(call), plan, sums, in_place);
}

void add_with_relu_grad(Lowering& lowering, Launch launch, LibraryCall call, GemmPlan plan,
                        const Task& task) {
  const ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);
  GradientSumsPlan sums = only_storing(epilogue.out);
  sums.grad.activation = FusedActivation::of(task.ops[0]);
  sums.grad.kept = epilogue.relu_output;
  sums.grad.positions = plan.positions();
  plan.partial = offer_sums(lowering, epilogue.out, plan.grid.grid.y);
  launch.name += " + relu_grad + bias_grad";
  lowering.absorbed.insert(&task);
  add_gradient_race(lowering, std::move(launch), std::move(call), plan, sums, sums);
  const auto run = [=](const Context& c) {
    finish_columns(c.at<float2>(plan.partial), plan.grid.grid.y, plan.grid.columns,
                   StoreFirstTotal{{c.at(epilogue.totals), epilogue.totals_type}}, c.stream);
  };
  lowering.add({task.ops.back().layer + ": bias_grad totals",
                Lane::chores,
                {plan.partial},
                {epilogue.totals},
                run});
}

// The relu_grad and bias_grad that alone read `dx`, or null.
const Task* relu_grad_after(const Lowering& lowering, Value dx) {
  const Task* task = lowering.tasks.only_reader(dx);
  if (task == nullptr || lowering.program.is_result(dx) || task->ops.size() != 2 ||
      !task->ops[0].is<op::ReluGrad>() || !task->ops[1].is<op::BiasGrad>()) {
    return nullptr;
  }
  const ElementwiseEpilogue epilogue = make_epilogue(lowering, *task, task->ops);
  const bool per_channel = epilogue.columns == lowering.shape(dx).channels;
  return task->ops[0].inputs[0] == dx && epilogue.out && per_channel ? task : nullptr;
}

bool has_whole_packs(const Lowering& lowering, Shape x, Shape y) {
  return lowering.compute_type() == DType::bf16 && x.channels % kPack == 0 &&
         y.channels % kPack == 0;
}

// No library has a kernel for a folded norm, so ours race each other.
std::pair<LibraryCall, GemmPlan> folded_race(const Lowering& lowering, const FoldedNorm& folded,
                                             Direction direction, Value a, Value b, Value out) {
  const ConvProblem problem{direction, lowering.program[folded.x()].rows,
                            lowering.shape(folded.x()), lowering.shape(folded.norm.x)};
  const auto none = [](Epilogue /*epilogue*/) { return std::vector<Candidate>{}; };
  const LibraryCall call{problem.describe() + "; folded", none, a, b, out};
  return {call, GemmPlan(lowering, problem, call)};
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
  const Shape x = lowering.shape(operands.x);
  const Shape y = lowering.shape(operands.y);
  return is_pointwise(conv->window, x, y) && has_whole_packs(lowering, x, y);
}

void add_fused_conv(Lowering& lowering, const Task& task, const ConvProblem& problem,
                    const LibraryCall& libraries) {
  LibraryCall call = libraries;
  if (!has_whole_packs(lowering, problem.x, problem.y)) {
    return add_library_call(lowering, task, call);
  }
  GemmPlan plan(lowering, problem, call);
  const bool forward = problem.direction == Direction::forward;
  if (task.ops.size() > 1) {
    const ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);
    plan.bias = epilogue.bias;
    plan.bias_type = epilogue.bias_type;
    plan.floor = epilogue.floor;
  }
  call.ours = forward ? forward_kernels(lowering, plan, call.out)
                      : gradient_kernels(lowering, plan, only_storing(call.out));
  if (task.ops.size() > 1 || call.ours.empty()) return add_library_call(lowering, task, call);

  const Launch launch{.name = task.name(), .flops = lowering.program.flops(task.ops[0])};
  if (forward) {
    if (wants_moments(lowering, call.out)) return add_with_moments(lowering, launch, call, plan);
  } else if (const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, call.out)) {
    return add_with_gradient_sums(lowering, launch, call, plan, *grad);
  } else if (const Task* next = relu_grad_after(lowering, call.out)) {
    return add_with_relu_grad(lowering, launch, call, plan, *next);
  }
  add_library_call(lowering, launch, call);
}

void add_folded_product(Lowering& lowering, const Task& task, const FoldedNorm& folded, Value x,
                        Value mean) {
  auto [call, plan] =
      folded_race(lowering, folded, Direction::forward, x, folded.w(), folded.norm.y);
  NormalisePlan normalise(lowering, folded.norm);
  normalise.norm.mean = mean;
  call.ours = own_kernels<false>(lowering, plan, [=](const Context& c, auto body) {
    body(Normalise<bf16, kPack, false>(normalise, c));
  });
  if (folded.norm.shortcut) call.problem += "; shortcut";
  Launch launch{.name = task.name() + " + the conv before",
                .flops = lowering.program.flops(folded.conv->ops[0])};
  normalise.add_tensors(launch);
  add_library_call(lowering, std::move(launch), call);
}

void add_folded_dgrad(Lowering& lowering, const FoldedNorm& folded, Value scaled_w, Value centred_x,
                      Value correction, Value bias) {
  const Value dx = folded.dgrad->ops[0].outputs[0];
  const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, dx);
  auto [call, plan] = folded_race(lowering, folded, Direction::input_grad, centred_x, correction,
                                  grad ? grad->g : dx);
  plan.second = {folded.grad.g, scaled_w, folded.grad.columns};
  plan.bias = bias;
  Launch launch{.name = folded.dgrad->name() + " + the norm after",
                .flops = lowering.program.flops(folded.dgrad->ops[0])};
  const GradientSumsPlan sums = grad ? GradientSumsPlan(lowering, *grad) : only_storing(dx);
  if (grad) {
    launch.name += " + the norm's sums";
    plan.partial = offer_gradient_sums(lowering, *grad, plan.grid.grid.y);
    note_gradient_sums(lowering, sums, plan.partial, launch, call);
  }
  launch.reads.insert(launch.reads.end(), {folded.grad.g, scaled_w, bias});
  call.ours = gradient_kernels(lowering, plan, sums);
  add_library_call(lowering, std::move(launch), call);
}

}  // namespace fastnet::cuda
