#pragma once

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

// Which of y = x * w and its two gradients is wanted.
enum class Direction { forward, input_grad, weight_grad };

// The three tensors of a convolution or a dense layer. A gradient stands in its tensor's place.
struct GemmOperands {
  Direction direction = Direction::forward;
  Value x;
  Value w;
  Value y;

  // Of a task that starts with a Conv, a Dense or one of their gradients.
  explicit GemmOperands(const Task& task) {
    const Op& op = task.ops[0];
    if (op.is<op::ConvDgrad>() || op.is<op::DenseDgrad>()) direction = Direction::input_grad;
    if (op.is<op::ConvWgrad>() || op.is<op::DenseWgrad>()) direction = Direction::weight_grad;
    a() = op.inputs[0];
    b() = op.inputs[1];
    out() = task.ops.back().outputs[0];
  }

  GemmOperands(Direction wanted, Value input, Value weights, Value output)
      : direction(wanted), x(input), w(weights), y(output) {}

  // The op's two inputs, and its output.
  Value& a() { return direction == Direction::input_grad ? y : x; }
  Value& b() { return direction == Direction::weight_grad ? y : w; }
  Value& out() {
    if (direction == Direction::forward) return y;
    return direction == Direction::input_grad ? x : w;
  }
};

}  // namespace fastnet::cuda
