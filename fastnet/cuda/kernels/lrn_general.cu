// Every kind of norm at any size, one element a thread.

#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {
namespace {

using Kind = op::Lrn::Kind;

struct Windows {
  op::Lrn norm;
  Shape shape;

  // The sum of term(j) over the window of element i or, if `transposed`, over the elements j
  // whose windows hold i.
  template <class Term>
  __device__ float sum(int64_t i, bool transposed, Term term) const {
    const int before = transposed ? (norm.size - 1) / 2 : norm.size / 2;
    const int channel = i % shape.channels;
    float total = 0;
    if (norm.kind == Kind::channels || norm.kind == Kind::channel_blocks) {
      const int first =
          norm.kind == Kind::channels ? channel - before : channel - channel % norm.size;
      for (int k = max(first, 0); k < min(first + norm.size, shape.channels); ++k) {
        total += term(i - channel + k);
      }
      return total;
    }
    const int64_t start = i - i % shape.size();
    const int top = i / shape.channels / shape.width % shape.height - before;
    const int left = i / shape.channels % shape.width - before;
    for (int row = max(top, 0); row < min(top + norm.size, shape.height); ++row) {
      for (int column = max(left, 0); column < min(left + norm.size, shape.width); ++column) {
        total += term(start + shape.index(channel, row, column));
      }
    }
    return total;
  }

  __device__ float count(int64_t i) const {
    return sum(i, false, [](int64_t) { return 1.0F; });
  }
  __device__ float base(AnyTensor d, int64_t i) const {
    return norm.offset + norm.scale * sum(i, false, [&](int64_t j) { return d[j] * d[j]; });
  }
};

struct Operands {
  int64_t count;
  AnyTensor x;
  AnyTensor d;  // what is squared: x, or for a contrast norm x less its window's mean
  AnyTensor dy;
  AnyTensor out;
  float* pulls;
  float* shares;
};

void centre(Windows w, Operands o, cudaStream_t stream) {
  each(o.count, stream, [=] __device__(int64_t i) {
    o.d.set(i, o.x[i] - w.sum(i, false, [&](int64_t j) { return o.x[j]; }) / w.count(i));
  });
}

void forward(Windows w, Operands o, cudaStream_t stream) {
  each(o.count, stream,
       [=] __device__(int64_t i) { o.out.set(i, o.x[i] * powf(w.base(o.d, i), -w.norm.power)); });
}

// The loss's gradient with respect to d.
__device__ float d_gradient(const Windows& w, const Operands& o, int64_t i) {
  const float pull = w.sum(i, true, [&](int64_t j) { return o.pulls[j]; });
  return -2 * w.norm.power * w.norm.scale * o.d[i] * pull;
}

void backward(Windows w, Operands o, cudaStream_t stream) {
  each(o.count, stream, [=] __device__(int64_t i) {
    o.pulls[i] = o.dy[i] * o.x[i] * powf(w.base(o.d, i), -w.norm.power - 1);
  });
  if (o.shares != nullptr) {
    each(o.count, stream,
         [=] __device__(int64_t i) { o.shares[i] = d_gradient(w, o, i) / w.count(i); });
  }
  each(o.count, stream, [=] __device__(int64_t i) {
    float dx = o.dy[i] * powf(w.base(o.d, i), -w.norm.power) + d_gradient(w, o, i);
    // A pixel also moves the mean of every window that holds it.
    if (o.shares != nullptr) dx -= w.sum(i, true, [&](int64_t j) { return o.shares[j]; });
    o.out.set(i, dx);
  });
}

}  // namespace

void lower_lrn_general(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const Value x = op.inputs.back();
  const Value dy = op.is<op::LrnGrad>() ? op.inputs[0] : Value{};
  const Value out = op.outputs[0];
  const Windows windows{*lrn_of(op), lowering.shape(x)};
  const int64_t count = lowering.program[x].size();
  const bool contrast = windows.norm.kind == Kind::contrast;
  const Value centred = contrast ? lowering.floats(count) : Value{};
  const Value pulls = dy ? lowering.floats(count) : Value{};
  const Value shares = dy && contrast ? lowering.floats(count) : Value{};

  const auto run = [=, type = lowering.compute_type()](const Context& c) {
    const AnyTensor input{c.at(x), type};
    const Operands operands{count,
                            input,
                            contrast ? AnyTensor{c.at(centred)} : input,
                            {c.at(dy), type},
                            {c.at(out), type},
                            c.at<float>(pulls),
                            c.at<float>(shares)};
    if (contrast) centre(windows, operands, c.stream);
    dy ? backward(windows, operands, c.stream) : forward(windows, operands, c.stream);
  };
  lowering.add({task.name(), Lane::main, task.reads, {out, centred, pulls, shares}, run});
}

}  // namespace fastnet::cuda
