#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet {

namespace nn {
class Array;
}

// Names a parameter of a ParamLayout.
struct Param {
  int index = -1;
  float gradient_scale = 1;  // weighs this use's share in a gradient that several layers add to
};

// Which rewrites an executor's program gets. Results differ only by rounding.
struct Passes {
  bool pool_first = true;    // max-pool before the bias and ReLU, which then see fewer pixels
  bool fuse = true;          // run chains of ops as one kernel
  bool fold_input = true;    // move filter taps into the channels of a narrow first layer
  bool side_streams = true;  // compute weight gradients beside the rest of the backward pass
  bool reuse_memory = true;  // tensors that are never alive together share memory
  bool capture = true;       // replay the step as a CUDA graph
  bool winograd = true;      // on a CPU, convolve 3x3 and 5x5 filters by Winograd's method
  bool depthwise = true;     // offer our own depthwise kernels beside cuDNN's
  bool fuse_norm = true;     // do a batch norm's passes inside the kernels before and after it
  bool mask_bits = true;     // keep a residual ReLU's mask as bits for the backward pass
  bool share_norm = true;    // batch norms that read the same channels share their statistics
  bool fold_norm = true;     // fold a batch norm into the widening 1x1 convolution before it
  bool wgmma = true;         // offer our own convolutions for Hopper beside the libraries'
};

// Builds a Program. Layers call it to say what they compute; it derives the backward pass.
// Shapes that do not fit together throw an Error. graph/array.h adds arithmetic on its values.
class Graph {
 public:
  // Given dy, emits the ops of a gradient and returns one value per input (or an empty Value).
  using GradientRule = std::function<std::vector<Value>(Graph&, Value dy)>;

  Graph(Mode mode, int batch_size, ParamLayout params);

  bool training() const { return program_.mode == Mode::train; }
  Shape shape(Value x) const { return program_[x].shape; }
  const Tensor& tensor(Value x) const { return program_[x]; }
  // Ops from here on belong to this layer, in profiles, errors and dropout keys.
  void begin_layer(std::string name) { layer_ = std::move(name); }
  // Unless `holds`, throws an Error that names the layer.
  void require(bool holds, const std::string& problem) const;

  Value image(Shape shape);
  Value label_number();
  Value label_one_hot(int classes);
  // A named tensor of the batch. Only costs can read a wide one, which bf16 has not rounded.
  Value target(op::Target target, Shape shape, Tensor::Element element = Tensor::Element::real);
  Value param(Param param);

  Value conv(Value x, Param weight, const op::Conv& conv, Shape out);
  // The gradient, with respect to its input, of the convolution from `out` to x's shape.
  Value conv_transpose(Value x, Param weight, const op::Conv& conv, Shape out);
  Value dense(Value x, Param weight);
  Value bias(Value x, Param bias);
  Value relu(Value x, float floor = 0);
  Value activate(Value x, Activation function);
  Value dropout(Value x, float keep, float scale);  // drops in either mode: ask training() first
  Value pool(Value x, const op::Pool& pool, Shape out);
  Value norm(Value x, const op::Lrn& norm);
  // In training it uses the batch's statistics, and observes them for the two running states,
  // unless those are frozen.
  Value batch_norm(Value x, Param gamma, Param beta, Param running_mean, Param running_variance,
                   float epsilon);
  Value softmax(Value x);  // flattens first
  Value sum(const std::vector<Value>& xs, std::vector<float> coefficients);
  Value scale(Value x, float factor) { return factor == 1 ? x : sum({x}, {factor}); }
  Value max(Value a, Value b);

  // These three count elements as a .cfg does: channel first, then row, then column.
  Value reshape(Value x, Shape out);
  // Element e of the result is element sources[e] of x, or 0 where that is negative.
  Value gather(Value x, const std::vector<int32_t>& sources, Shape out);
  Value concat(const std::vector<Value>& xs, Shape out);

  // Adds a cost to the loss. For the softmax kinds, x is a softmax's *output*: the cost reads that
  // softmax's input instead, which is exact where a probability underflows. If x is anything else,
  // softmax_log becomes log, and softmax_cross throws. No gradient reaches `targets`.
  void cost(const op::Cost& cost, Value x, Value targets = {});

  // Runs a user's kernels. Unless set_gradient() covers the op, training through it throws.
  std::vector<Value> custom(op::Custom kernels, std::vector<Value> inputs,
                            const std::vector<Tensor>& outputs);
  // Descriptions of custom()'s outputs: a row per example, or a value for all of a parameter.
  Tensor per_example(Shape shape) const { return {.rows = program_.batch_size, .shape = shape}; }
  Tensor like(Param param) const;

  // The backward pass goes from y to `inputs` by `rule`, and skips the ops in between.
  void set_gradient(Value y, std::vector<Value> inputs, GradientRule rule);
  // For use in a rule: adds `gradient`, which is like(param), to the parameter's gradient.
  void add_gradient(Param param, Value gradient);
  // Sums `terms` over the batch (and over pixels, if `param` has a value per channel).
  Value sum_to(Value terms, Param param);
  // Reports what this batch saw of an untrained state. Training mode only.
  void observe(Param state, Value observed);

  // Elementwise functors; defined in <fastnet/layer.h>.
  template <template <class> class Fn, class... Extra>
  Value map(Value x, Extra... extra);
  template <template <class> class Fn, class... Extra>
  Value map_grad(Value x, Extra... extra);

  void keep(Value x);  // makes x one of Program::outputs

  // Emits one op as it is, for passes and tests.
  std::vector<Value> emit(op::Any kind, std::vector<Value> inputs,
                          const std::vector<Tensor>& outputs);

  // Adds the backward pass if training, and drops the ops that nothing needs.
  Program finish(const Passes& passes = {}) &&;

 private:
  friend class Backward;
  friend class nn::Array;

  struct CustomGradient {
    std::vector<Value> inputs;
    GradientRule rule;
  };
  struct ParamTerm {
    Param param;
    Value value;
  };

  Value add_tensor(const Tensor& tensor);
  Value emit_one(op::Any kind, std::vector<Value> inputs, Shape out);
  Value flatten(Value x);
  void check_filters(Shape in, Param weight, const op::Conv& conv, Shape out) const;
  const Op* producer(Value x) const;
  // The tensors that a rewrite must leave as they are, since a GradientRule may refer to them.
  std::vector<bool> pinned_tensors() const;

  Program program_;
  std::string layer_;
  std::vector<ParamTerm> param_uses_;
  std::vector<ParamTerm> gradient_terms_;
  std::map<int, CustomGradient> custom_gradients_;  // by the id of y
};

}  // namespace fastnet
