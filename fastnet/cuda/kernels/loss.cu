// A block per example.

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/softmax.cuh"

namespace fastnet::cuda {
namespace {

using Kind = op::Cost::Kind;

struct Operands {
  op::Cost cost;
  AnyTensor x;
  AnyTensor t;
  int size;
  int t_size;
  const StepInput* input;
  const Sample* samples;
  const float* weights;  // null if the cost has none

  __device__ float weight() const { return weights != nullptr ? weights[blockIdx.x] : 1; }
  __device__ bool is_padding() const { return static_cast<int>(blockIdx.x) >= input->batch.count; }
  __device__ int label() const { return samples[blockIdx.x].label; }
};

// Keeps a NaN, which fmaxf() would hide.
__device__ float at_least_tiny(float p) {
  return p < op::kLeastProbability ? op::kLeastProbability : p;
}

__device__ int first_largest(const Row& t) {
  const float largest = row_max(t);
  float first = t.size - 1;
  for (int i = threadIdx.x; i < t.size; i += kThreads) {
    if (t[i] == largest) first = fminf(first, i);
  }
  return block_reduce(first, [](float a, float b) { return fminf(a, b); });
}

__device__ Score ranked(float loss, const Row& scores, int label, int top_k) {
  const float own = scores[label];
  const float ahead =
      block_sum(scores.size, [&](int i) { return i != label && scores[i] >= own ? 1.0F : 0.0F; });
  const auto misses = [&](int k) { return ahead >= k || isnan(own) ? 1.0F : 0.0F; };
  return {loss, misses(1), misses(5), misses(top_k)};
}

__device__ Score binary_score(const Row& x, const Row& t, float positive_weight) {
  const float loss = block_sum(x.size, [&](int i) {
    return -positive_weight * t[i] * logf(at_least_tiny(x[i])) -
           (1 - t[i]) * logf(at_least_tiny(1 - x[i]));
  });
  const float wrong =
      block_sum(x.size, [&](int i) { return (x[i] > 0.5F) != (t[i] > 0.5F) ? 1.0F : 0.0F; });
  return {loss, wrong / x.size};
}

// ln(1 + e^x), which is -ln sigmoid(-x), without overflow.
__device__ float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

// Keeps a NaN too.
__device__ float clamped(float d, float limit) {
  return fabsf(d) > limit ? copysignf(limit, d) : d;
}

__device__ Score sigmoid_score(const Row& x, const Row& t, float positive_weight) {
  const float loss = block_sum(x.size, [&](int i) {
    return positive_weight * t[i] * softplus(-x[i]) + (1 - t[i]) * softplus(x[i]);
  });
  const float wrong =
      block_sum(x.size, [&](int i) { return (x[i] > 0) != (t[i] > 0.5F) ? 1.0F : 0.0F; });
  return {loss, wrong / x.size};
}

__device__ Score score(const Operands& o) {
  const Row x(o.x, o.size);
  const Row t(o.t, o.t_size);
  switch (o.cost.kind) {
    case Kind::softmax_log: {
      const LogSoftmax log_softmax(x);
      float loss = -log_softmax(x[o.label()]);
      if (const float s = o.cost.smoothing; s > 0) {
        loss = (1 - s) * loss -
               s / x.size * block_sum(x.size, [&](int i) { return log_softmax(x[i]); });
      }
      return ranked(loss, x, o.label(), o.cost.top_k);
    }
    case Kind::log: return ranked(-logf(at_least_tiny(x[o.label()])), x, o.label(), o.cost.top_k);
    case Kind::softmax_cross: {
      const LogSoftmax log_softmax(x);
      const float loss = block_sum(x.size, [&](int i) { return -t[i] * log_softmax(x[i]); });
      return ranked(loss, x, first_largest(t), o.cost.top_k);
    }
    case Kind::binary_cross: return binary_score(x, t, o.cost.positive_weight);
    case Kind::sigmoid_cross: return sigmoid_score(x, t, o.cost.positive_weight);
    case Kind::squared_error:
      return {block_sum(x.size, [&](int i) { return (x[i] - t[i]) * (x[i] - t[i]); }) / x.size};
    case Kind::huber: {
      const float loss = block_sum(x.size, [&](int i) {
        const float slope = clamped(x[i] - t[i], o.cost.delta);
        return slope * (x[i] - t[i] - slope / 2);
      });
      return {loss / x.size};
    }
    case Kind::squares: return {block_sum(x.size, [&](int i) { return x[i] * x[i]; })};
    case Kind::value: {
      const float loss = block_sum(x.size, [&](int i) { return x[i]; });
      return o.t ? ranked(loss, t, o.label(), o.cost.top_k) : Score{loss};
    }
  }
  return {};
}

__global__ void cost(Operands o, Score* scores) {
  Score result;
  if (!o.is_padding()) {
    result = score(o);
    result.loss *= o.weight();
  }
  if (threadIdx.x == 0) scores[blockIdx.x] = result;
}

__global__ void cost_grad(Operands o, AnyTensor out) {
  const Row x(o.x, o.size);
  const Row t(o.t, o.t_size);
  const Row dx(out, o.size);
  const auto fill = [&](auto slope) {
    const float share = o.is_padding() ? 0 : o.weight() * o.cost.coefficient / o.input->batch.count;
    for (int i = threadIdx.x; i < o.size; i += kThreads) dx.set(i, share * slope(i));
  };
  if (o.is_padding()) return fill([](int) { return 0.0F; });

  const int label = o.label();
  switch (o.cost.kind) {
    case Kind::softmax_log: {
      const LogSoftmax log_softmax(x);
      const float s = o.cost.smoothing;
      return fill(
          [&](int i) { return expf(log_softmax(x[i])) - (i == label ? 1 - s : 0) - s / x.size; });
    }
    case Kind::log: return fill([&](int i) { return i == label ? -1 / at_least_tiny(x[i]) : 0; });
    case Kind::softmax_cross: {
      const LogSoftmax log_softmax(x);
      const float mass = block_sum(t.size, [&](int i) { return t[i]; });
      return fill([&](int i) { return mass * expf(log_softmax(x[i])) - t[i]; });
    }
    case Kind::binary_cross:
      return fill([&](int i) {
        return (1 - t[i]) / at_least_tiny(1 - x[i]) -
               o.cost.positive_weight * t[i] / at_least_tiny(x[i]);
      });
    case Kind::sigmoid_cross:
      return fill([&](int i) {
        const float p = 1 / (1 + expf(-x[i]));
        return (1 - t[i]) * p - o.cost.positive_weight * t[i] * (1 - p);
      });
    case Kind::squared_error: return fill([&](int i) { return 2 * (x[i] - t[i]) / x.size; });
    case Kind::huber:
      return fill([&](int i) { return clamped(x[i] - t[i], o.cost.delta) / x.size; });
    case Kind::squares: return fill([&](int i) { return 2 * x[i]; });
    case Kind::value: return fill([](int) { return 1.0F; });
  }
}

}  // namespace

void lower_loss(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const bool forward = op.is<op::Cost>();
  const op::Cost settings = forward ? *op.as<op::Cost>() : op.as<op::CostGrad>()->cost;
  const Value x = op.inputs[0];
  const Value t = op.inputs.size() > (settings.weighted ? 2U : 1U) ? op.inputs[1] : Value{};
  const Value w = settings.weighted ? op.inputs.back() : Value{};
  const Value out = op.outputs[0];
  const int size = static_cast<int>(lowering.shape(x).size());
  const int t_size = t ? static_cast<int>(lowering.shape(t).size()) : 0;
  const DType t_type = t ? lowering.type(t) : DType::f32;

  const auto run = [=, rows = lowering.program.batch_size,
                    type = lowering.compute_type()](const Context& c) {
    const Operands operands{settings, {c.at(x), type}, {c.at(t), t_type}, size,
                            t_size,   c.input,         c.samples,         c.at<float>(w)};
    if (forward) {
      cost<<<rows, kThreads, 0, c.stream>>>(operands, c.at<Score>(out));
    } else {
      cost_grad<<<rows, kThreads, 0, c.stream>>>(operands, {c.at(out), type});
    }
  };
  // The backward pass does not need the loss.
  lowering.add(task, run, forward ? Lane::chores : Lane::main);
}

}  // namespace fastnet::cuda
