#include "fastnet/cuda/compiler/lowering.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/cuda/compiler/fusion_rules.h"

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
  if (is_any<op::Custom, op::BiasGrad, op::Sum, op::BatchNorm, op::BatchNormGrad>(op)) return;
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

void lower_task(Lowering& lowering, const Task& task) {
  for (const Op& op : task.ops) require_one_type(lowering, op);
  const Op& op = task.ops[0];
  if (op.is<op::BatchNorm>()) return lower_batch_norm(lowering, task);
  if (task.ops.back().is<op::BatchNormGrad>()) return lower_batch_norm_grad(lowering, task);
  if (const op::Conv* conv = conv_of(op)) {
    return conv->local ? lower_local(lowering, task) : lower_conv(lowering, task);
  }
  if (const op::Lrn* norm = lrn_of(op)) {
    const bool fast = has_fast_lrn(*norm, lowering.shape(op.inputs[0]));
    return fast ? lower_lrn(lowering, task) : lower_lrn_general(lowering, task);
  }
  if (is_any<op::Dense, op::DenseDgrad, op::DenseWgrad>(op)) {
    return lower_dense(lowering, task);
  }
  if (is_any<op::Softmax, op::SoftmaxGrad>(op)) return lower_softmax(lowering, task);
  if (is_any<op::Cost, op::CostGrad>(op)) return lower_loss(lowering, task);
  if (is_any<op::Max, op::MaxGrad>(op)) return lower_max(lowering, task);
  if (op.is<op::Pool>()) return lower_pool(lowering, task);
  if (op.is<op::PoolGrad>()) return lower_pool_grad(lowering, task);
  if (op.is<op::Gather>()) return lower_gather(lowering, task);
  if (op.is<op::Image>()) return lower_image(lowering, task);
  if (op.is<op::Label>()) return lower_label(lowering, task);
  if (op.is<op::Target>()) return lower_target(lowering, task);
  if (op.is<op::Custom>()) return lower_custom(lowering, task);
  lower_pointwise(lowering, task);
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
  const CanFuse rules = lowering.options.passes.fuse ? fusion_rules(lowering.program) : nullptr;
  for (const Task& task : fuse(lowering.program, rules)) lower_task(lowering, task);
  drop_unread_images(lowering);
  return lower_report(lowering);
}

}  // namespace fastnet::cuda
