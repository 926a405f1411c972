// A block per example.

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/softmax.cuh"

namespace fastnet::cuda {
namespace {

__global__ void softmax(AnyTensor input, AnyTensor output, int size) {
  const Row x(input, size);
  const Row y(output, size);
  const LogSoftmax log_softmax(x);
  for (int i = threadIdx.x; i < size; i += kThreads) y.set(i, expf(log_softmax(x[i])));
}

__global__ void softmax_grad(AnyTensor output_grad, AnyTensor output, AnyTensor input_grad,
                             int size) {
  const Row dy(output_grad, size);
  const Row y(output, size);
  const Row dx(input_grad, size);
  const float mean = block_sum(size, [&](int i) { return dy[i] * y[i]; });
  for (int i = threadIdx.x; i < size; i += kThreads) dx.set(i, y[i] * (dy[i] - mean));
}

}  // namespace

void lower_softmax(Lowering& lowering, const Task& task) {
  const Op op = task.ops[0];
  const Tensor out = lowering.program[op.outputs[0]];
  lowering.add(task, [=, type = lowering.compute_type()](const Context& c) {
    const auto any = [&](Value value) { return AnyTensor{c.at(value), type}; };
    const int size = static_cast<int>(out.shape.size());
    if (op.is<op::Softmax>()) {
      softmax<<<out.rows, kThreads, 0, c.stream>>>(any(op.inputs[0]), any(op.outputs[0]), size);
    } else {
      softmax_grad<<<out.rows, kThreads, 0, c.stream>>>(any(op.inputs[0]), any(op.inputs[1]),
                                                        any(op.outputs[0]), size);
    }
  });
}

}  // namespace fastnet::cuda
