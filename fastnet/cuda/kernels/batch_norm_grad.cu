// With g the gradient at the norm's output and u = (x - mean) / deviation:
//
//   dbeta = sum g,  dgamma = sum g u,  dx = gamma / deviation * (g - mean(g) - u mean(g u))
//
// One pass makes the sums and one makes dx. The first also forms g, from the sum and the
// activation that come before it in the backward pass. compiler/norm_fusion.h says when another
// kernel does either.

#include "fastnet/cuda/kernels/norm_sinks.cuh"

namespace fastnet::cuda {
namespace {

struct StoreGradients {
  BatchNormChannels channels;
  AnyTensor dgamma;
  AnyTensor dbeta;
  float* lines;
  int columns;

  __device__ void operator()(int channel, float sum, float moment) const {
    const float inverse = channels.inverse_deviation(channel);
    const float scale = channels.gamma[channel] * inverse;
    const float share = scale / max(channels.real_rows(), 1);
    const float slope = -share * moment * inverse * inverse;
    dbeta.set(channel, sum);
    dgamma.set(channel, moment * inverse);
    lines[channel] = scale;
    lines[columns + channel] = slope;
    lines[2 * columns + channel] = -share * sum - slope * channels.mean[channel];
  }
};

// Without a stored g, it forms g again from dy.
void add_input_gradient(Lowering& lowering, const std::string& layer, const NormGradTask& grad,
                        bool has_g, Value lines) {
  const ColumnGrid grid(grad.rows, grad.columns, lowering.multiprocessors());
  const PiecesPlan x(lowering, pieces_of(lowering, grad.x));
  const PiecesPlan source(lowering, {has_g ? grad.g : grad.dy});
  const FusedActivation activation =
      has_g && !masks_again(lowering, grad) ? FusedActivation{} : grad.activation;
  Launch launch{layer + ": batch_norm_grad", Lane::main, x.values, {grad.dx}};
  launch.reads.insert(launch.reads.end(),
                      {source.values[0], grad.gamma, grad.beta, grad.mean, grad.variance, lines});
  launch.run = [=](const Context& c) {
    with_pack(grad.type, grad.columns, [&]<class T, int N>(PackOf<T, N>) {
      using Sink = InputGradient<T, N, true>;
      const Sink sink{channels_of(grad, c), {x, c},       activation,
                      c.at<float>(lines),   grad.columns, c.at<T>(grad.dx)};
      map_columns(grid, FromMemory<T, Sink, 4>{{source, c}, sink}, c.stream);
    });
  };
  lowering.add(std::move(launch));
}

}  // namespace

Value add_gradient_sums(Lowering& lowering, const std::string& name, const GradientSumsPlan& plan) {
  const NormGradTask& grad = plan.grad;
  const ColumnGrid grid(grad.rows, grad.columns, lowering.multiprocessors());
  const Value partial = offer_gradient_sums(lowering, grad, grid.grid.y);
  const PiecesPlan dy(lowering, {grad.dy});
  Launch launch{name + " sums", Lane::main, {grad.dy}, {partial}};
  plan.add_tensors(launch);
  launch.run = [=](const Context& c) {
    with_pack(grad.type, grad.columns, [&]<class T, int N>(PackOf<T, N>) {
      // With fewer tensors to read, it takes more rows to keep the memory busy.
      using Residual = FromMemory<T, GradientSums<T, N, true, true>, 2>;
      using Plain = FromMemory<T, GradientSums<T, N, true, false>, 4>;
      if constexpr (N == kPack) {
        if (!plan.is_residual()) {
          return sum_columns(grid, Plain{{dy, c}, {plan, c}}, c.at<float2>(partial), c.stream);
        }
      }
      sum_columns(grid, Residual{{dy, c}, {plan, c}}, c.at<float2>(partial), c.stream);
    });
  };
  lowering.add(std::move(launch));
  return partial;
}

Value add_parameter_gradients(Lowering& lowering, const std::string& layer,
                              const NormGradTask& grad, Value partial) {
  const Value lines = grad.lines ? grad.lines : lowering.floats(3 * int64_t{grad.columns});
  const auto run = [=, parts = lowering.program[partial].rows](const Context& c) {
    finish_columns(c.at<float2>(partial), parts, grad.columns,
                   StoreGradients{channels_of(grad, c),
                                  {c.at(grad.dgamma), grad.type},
                                  {c.at(grad.dbeta), grad.type},
                                  c.at<float>(lines),
                                  grad.columns},
                   c.stream);
  };
  lowering.add({layer + ": batch_norm_grad totals",
                Lane::main,
                {partial, grad.gamma, grad.mean, grad.variance},
                {grad.dgamma, grad.dbeta, lines},
                run});
  return lines;
}

void lower_batch_norm_grad(Lowering& lowering, const Task& task) {
  const NormGradTask grad = *as_norm_grad(lowering, &task);
  if (const auto pooled = pooled_norm(lowering, grad.mean)) {
    return add_pooled_norm_grad(lowering, *pooled);
  }
  const std::string& layer = task.ops.back().layer;
  const auto folded = folded_norm(lowering, grad.x);
  Value partial = offered_gradient_sums(lowering, grad);
  // g is stored unless the second pass can form it as cheaply as read it.
  const bool has_g = partial || folded || grad.other_dy || grad.kept || task.stores(grad.g);
  if (!partial) {
    GradientSumsPlan plan(lowering, grad);
    if (!has_g || grad.g == grad.dy) plan.grad.g = {};
    partial = add_gradient_sums(lowering, task.name(), plan);
  }
  if (folded) return add_folded_gradients(lowering, *folded, partial);
  const Value lines = add_parameter_gradients(lowering, layer, grad, partial);
  if (!grad.lines) add_input_gradient(lowering, layer, grad, has_g, lines);
}

}  // namespace fastnet::cuda
