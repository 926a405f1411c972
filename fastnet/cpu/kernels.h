#pragma once

// Most ops treat each example alone, and are written as a Stage that handles one. A thread takes
// an example through all the stages of a task while it is in the cache, so any such ops fuse.
// The others see the whole batch, and are written as a Job.

#include "fastnet/cpu/context.h"

namespace fastnet::cpu {

// One example's share of an op's tensors. A parameter, or its gradient, is given whole.
struct Row {
  int64_t index = 0;
  int part = 0;  // tells the threads apart
  void* const* inputs = nullptr;
  void* const* outputs = nullptr;

  template <class T = float>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T = float>
  T* out(size_t i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

struct Stage {
  std::function<void(const Row&)> run;
  Job before;  // these two run once a step, if they are set
  Job after;
};

// The op that a stage is made for, and its surroundings.
struct Site {
  const Op& op;
  const Context& context;
  WorkspacePlan& workspace;
  int64_t rows = 0;

  // A whole tensor; null if it never leaves its task.
  float* input(size_t i) const { return context.floats(op.inputs[i]); }
  float* output(size_t i) const { return context.floats(op.outputs[i]); }

  Shape in_shape(size_t i = 0) const { return context.shape(op.inputs[i]); }
  Shape out_shape() const { return context.shape(op.outputs[0]); }
  int64_t out_size() const { return out_shape().size(); }
};

Stage make_stage(const op::Image& image, const Site& site);
Stage make_stage(const op::Label& label, const Site& site);
Stage make_stage(const op::Target& target, const Site& site);
Stage make_stage(const op::Conv& conv, const Site& site);  // these two only if is_narrow()
Stage make_stage(const op::ConvWgrad& grad, const Site& site);
Stage make_stage(const op::Bias& bias, const Site& site);
Stage make_stage(const op::BiasGrad& grad, const Site& site);
Stage make_stage(const op::Relu& relu, const Site& site);
Stage make_stage(const op::ReluGrad& grad, const Site& site);
Stage make_stage(const op::Activate& activate, const Site& site);
Stage make_stage(const op::ActivateGrad& grad, const Site& site);
Stage make_stage(const op::Dropout& dropout, const Site& site);
Stage make_stage(const op::Sum& sum, const Site& site);
Stage make_stage(const op::Max& max, const Site& site);
Stage make_stage(const op::MaxGrad& grad, const Site& site);
Stage make_stage(const op::Matmul& matmul, const Site& site);
Stage make_stage(const op::Gather& gather, const Site& site);
Stage make_stage(const op::Pool& pool, const Site& site);
Stage make_stage(const op::PoolGrad& grad, const Site& site);
Stage make_stage(const op::Lrn& norm, const Site& site);
Stage make_stage(const op::LrnGrad& grad, const Site& site);
Stage make_stage(const op::BatchNorm& norm, const Site& site);
Stage make_stage(const op::BatchNormGrad& grad, const Site& site);
Stage make_stage(const op::Softmax& softmax, const Site& site);
Stage make_stage(const op::SoftmaxGrad& grad, const Site& site);
Stage make_stage(const op::Cost& cost, const Site& site);
Stage make_stage(const op::CostGrad& grad, const Site& site);

// The evaluator: as a stage for an op whose general form is elementwise, and for a whole FusedLoop.
Stage make_elementwise_stage(const Site& site);
Job make_loop_job(const Task& task, Context& context);

// A convolution or a dense layer, y = w * x, or one of its two gradients.
struct Product {
  enum class Pass { forward, input_grad, weight_grad };
  Pass pass = Pass::forward;
  Value x;  // each of the three is the tensor or its gradient, as the pass has it
  Value w;
  Value y;
  op::Conv conv;
};

bool is_narrow(const op::Conv& conv, Shape in, Shape out);
bool is_depthwise(const Product& product, const Program& program);
bool suits_onednn(const Product& product, const Program& program);
bool suits_winograd(const Product& product, const Program& program);

Stage make_depthwise_stage(const Product& product, const Site& site);
Job make_winograd_job(const Product& product, Context& context);
Job make_conv_job(const Product& product, Context& context);
Job make_local_job(const Product& product, Context& context);  // takes any convolution
Job make_dense_job(const Product& product, Context& context);

}  // namespace fastnet::cpu
