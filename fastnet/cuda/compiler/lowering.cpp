#include "fastnet/cuda/compiler/lowering.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/cuda/compiler/autotune.h"
#include "fastnet/cuda/compiler/concat_gradient.h"
#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/compiler/generated.h"
#include "fastnet/cuda/compiler/norm_fusion.h"
#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {
namespace {

template <class... Kinds>
bool is_any(const Op& op) {
  return (op.is<Kinds>() || ...);
}

void lower_custom(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const Kernel kernel = op.as<op::Custom>()->cuda;
  if (!kernel) {
    throw InputError(fmt::format(
        "layer \"{}\" has no GPU kernel for \"{}\"; build its plug-in with nvcc on PATH, or pass "
        "--device cpu",
        op.layer, op.name()));
  }
  const auto describe = [&](const std::vector<Value>& values) {
    std::vector<RawTensor> tensors(values.size());
    std::ranges::transform(values, tensors.begin(), [&](Value value) {
      return RawTensor{nullptr, lowering.type(value), lowering.program[value].rows,
                       lowering.shape(value)};
    });
    return tensors;
  };
  const KernelArgs described{describe(op.inputs), describe(op.outputs), lowering.compute_type()};
  lowering.add(task, [=, inputs = op.inputs, outputs = op.outputs](const Context& c) {
    KernelArgs args = described;
    for (size_t i = 0; i < inputs.size(); ++i) args.inputs[i].data = c.at(inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i) args.outputs[i].data = c.at(outputs[i]);
    args.batch = &c.input->batch;
    args.samples = c.samples;
    args.stream = c.stream;
    kernel(args);
  });
}

// Untrained state is fp32 whatever the compute type, and only some kernels convert.
void require_one_type(const Lowering& lowering, const Op& op) {
  if (is_any<op::Custom, op::BiasGrad, op::BatchNorm, op::BatchNormGrad>(op)) return;

  const size_t checked = is_any<op::Bias, op::Cost, op::CostGrad>(op) ? 1 : op.inputs.size();
  for (size_t i = 0; i < checked; ++i) {
    if (lowering.type(op.inputs[i]) == DType::f32 && lowering.compute_type() != DType::f32) {
      throw InputError(fmt::format(
          "layer \"{}\": {} cannot read untrained state in bf16; pass the state to a custom "
          "kernel, or use --precision fp32",
          op.layer, op.name()));
    }
  }
}

// By the task's first op.
template <class Kind>
void lower_by_kind(Lowering& lowering, const Task& task) {
  using op::OneOf;
  const Op& first = task.ops[0];
  if constexpr (OneOf<Kind, op::Conv, op::ConvDgrad, op::ConvWgrad>) {
    (conv_of(first)->local ? lower_local : lower_conv)(lowering, task);
  } else if constexpr (OneOf<Kind, op::Dense, op::DenseDgrad, op::DenseWgrad>) {
    lower_dense(lowering, task);
  } else if constexpr (OneOf<Kind, op::Matmul>) {
    lower_matmul(lowering, task);
  } else if constexpr (OneOf<Kind, op::BatchNorm>) {
    lower_batch_norm(lowering, task);
  } else if constexpr (OneOf<Kind, op::Lrn, op::LrnGrad>) {
    const bool fast = has_fast_lrn(*lrn_of(first), lowering.shape(first.inputs[0]));
    (fast ? lower_lrn : lower_lrn_general)(lowering, task);
  } else if constexpr (OneOf<Kind, op::Pool>) {
    lower_pool(lowering, task);
  } else if constexpr (OneOf<Kind, op::PoolGrad>) {
    lower_pool_grad(lowering, task);
  } else if constexpr (OneOf<Kind, op::Softmax, op::SoftmaxGrad>) {
    lower_softmax(lowering, task);
  } else if constexpr (OneOf<Kind, op::Cost, op::CostGrad>) {
    lower_loss(lowering, task);
  } else if constexpr (OneOf<Kind, op::Bias, op::BiasGrad, op::Relu, op::ReluGrad, op::Dropout>) {
    lower_epilogue(lowering, task);
  } else if constexpr (OneOf<Kind, op::Gather>) {
    lower_gather(lowering, task);
  } else if constexpr (OneOf<Kind, op::Image>) {
    lower_image(lowering, task);
  } else if constexpr (OneOf<Kind, op::Label>) {
    lower_label(lowering, task);
  } else if constexpr (OneOf<Kind, op::Target>) {
    lower_target(lowering, task);
  } else if constexpr (OneOf<Kind, op::Custom>) {
    lower_custom(lowering, task);
  } else {
    static_assert(OneOf<Kind, op::Elementwise, op::Reduce, op::Copy, op::Concat, op::Activate,
                        op::ActivateGrad, op::Sum, op::Max, op::MaxGrad, op::BatchNormGrad>,
                  "the GPU has no kernel for this op");
    throw Error(task.name() + " is a chain that the GPU has no kernel for");
  }
}

void lower_task(Lowering& lowering, const Task& task, GeneratedKernels& generated) {
  if (is_loop(lowering.program, task)) return generated.lower(lowering, task);
  for (const Op& op : task.ops) require_one_type(lowering, op);
  if (task.ops.back().is<op::BatchNormGrad>()) return lower_batch_norm_grad(lowering, task);
  std::visit([&]<class Kind>(const Kind& /*kind*/) { lower_by_kind<Kind>(lowering, task); },
             task.ops[0].kind);
}

// A convolution that takes its patches straight from the pixels leaves the plain image unread.
void drop_unread_images(Lowering& lowering) {
  std::vector<bool> read(lowering.program.tensors.size());
  for (const Launch& launch : lowering.launches) {
    for (const Value x : launch.reads) read[x.id] = true;
  }
  std::erase_if(lowering.launches, [&](const Launch& launch) {
    return launch.reads_pixels && !read[launch.writes[0].id] &&
           !lowering.program.is_result(launch.writes[0]);
  });
}

}  // namespace

Value Lowering::temporary(int64_t rows, Shape shape, Tensor::Element element) {
  program.tensors.push_back({.rows = rows, .shape = shape, .element = element});
  return {static_cast<int>(program.tensors.size()) - 1};
}

void Lowering::add(Launch launch) {
  std::erase(launch.reads, Value{});
  std::erase(launch.writes, Value{});
  launches.push_back(std::move(launch));
}

void Lowering::add(const Task& task, std::function<void(const Context&)> run, Lane lane) {
  add({task.name(), lane, task.reads, task.writes, std::move(run)});
}

const float* lower(Lowering& lowering) {
  GeneratedKernels generated;
  if (lowering.options.passes.share_norm) defer_concat_gradients(lowering.program);
  lowering.tasks = TaskGraph(make_tasks(lowering.program, lowering.options.passes));
  for (const Task& task : lowering.tasks.all()) {
    if (lowering.absorbed.contains(&task) || is_absorbed_by_norm(lowering, task)) continue;
    lower_task(lowering, task, generated);
  }
  generated.load(lowering.device);
  drop_unread_images(lowering);
  autotune(lowering);
  return lower_report(lowering);
}

}  // namespace fastnet::cuda
