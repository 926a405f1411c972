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

  __device__ bool is_padding() const { return static_cast<int>(blockIdx.x) >= input->batch.count; }
  __device__ augment::SoftLabel target() const {
    return augment::soft_label(samples, input->batch, blockIdx.x);
  }
  __device__ int label() const { return target().likeliest(); }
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

__device__ Score score(const Operands& o) {
  const Row x(o.x, o.size);
  const Row t(o.t, o.t_size);
  switch (o.cost.kind) {
    case Kind::softmax_log: {
      const LogSoftmax log_softmax(x);
      float loss = -o.target().mean_of([&](int i) { return log_softmax(x[i]); });
      if (const float s = o.cost.smoothing; s > 0) {
        loss = (1 - s) * loss -
               s / x.size * block_sum(x.size, [&](int i) { return log_softmax(x[i]); });
      }
      return ranked(loss, x, o.label(), o.cost.top_k);
    }
    case Kind::log: {
      const float loss = -o.target().mean_of([&](int i) { return logf(at_least_tiny(x[i])); });
      return ranked(loss, x, o.label(), o.cost.top_k);
    }
    case Kind::softmax_cross: {
      const LogSoftmax log_softmax(x);
      const float loss = block_sum(x.size, [&](int i) { return -t[i] * log_softmax(x[i]); });
      return ranked(loss, x, first_largest(t), o.cost.top_k);
    }
    case Kind::binary_cross: return binary_score(x, t, o.cost.positive_weight);
    case Kind::squares: return {block_sum(x.size, [&](int i) { return x[i] * x[i]; })};
    case Kind::value: {
      const float loss = block_sum(x.size, [&](int i) { return x[i]; });
      return o.t ? ranked(loss, t, o.label(), o.cost.top_k) : Score{loss};
    }
  }
  return {};
}

__global__ void cost(Operands o, Score* scores) {
  const Score result = o.is_padding() ? Score{} : score(o);
  if (threadIdx.x == 0) scores[blockIdx.x] = result;
}

__global__ void cost_grad(Operands o, AnyTensor out) {
  const Row x(o.x, o.size);
  const Row t(o.t, o.t_size);
  const Row dx(out, o.size);
  const auto fill = [&](auto slope) {
    const float share = o.cost.coefficient / max(o.input->batch.count, 1);
    for (int i = threadIdx.x; i < o.size; i += kThreads) dx.set(i, share * slope(i));
  };
  if (o.is_padding()) return fill([](int) { return 0.0F; });

  const augment::SoftLabel label = o.target();
  switch (o.cost.kind) {
    case Kind::softmax_log: {
      const LogSoftmax log_softmax(x);
      const float s = o.cost.smoothing;
      return fill(
          [&](int i) { return expf(log_softmax(x[i])) - (1 - s) * label[i] - s / x.size; });
    }
    case Kind::log: return fill([&](int i) { return label[i] > 0 ? -label[i] / at_least_tiny(x[i]) : 0; });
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
  const Value t = op.inputs.size() > 1 ? op.inputs[1] : Value{};
  const Value out = op.outputs[0];
  const int size = static_cast<int>(lowering.shape(x).size());
  const int t_size = t ? static_cast<int>(lowering.shape(t).size()) : 0;

  const auto run = [=, rows = lowering.program.batch_size,
                    type = lowering.compute_type()](const Context& c) {
    const Operands operands{settings, {c.at(x), type}, {c.at(t), type}, size,
                            t_size,   c.input,         c.samples};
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
