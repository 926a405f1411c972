#pragma once

// An activation as the kernels around a batch norm apply it.

#include <limits>

#include "fastnet/graph/program.h"

namespace fastnet::cuda {

struct FusedActivation {
  // The usual ones are written out in each kernel, and any other is a call.
  enum class Kind { none, clamp, silu, hardswish, other };
  Kind kind = Kind::none;
  float low = 0;  // of a clamp
  float high = std::numeric_limits<float>::infinity();
  Activation function;

  // Of a Relu, an Activate or the gradient of either, and `none` for any other op.
  static FusedActivation of(const Op& op) {
    if (const auto* relu = op.as<op::Relu>()) return {Kind::clamp, relu->floor};
    if (const auto* grad = op.as<op::ReluGrad>()) return {Kind::clamp, grad->floor};
    if (const auto* activate = op.as<op::Activate>()) return of(activate->function);
    if (const auto* grad = op.as<op::ActivateGrad>()) return of(grad->function);
    return {};
  }

  static FusedActivation of(Activation f) {
    switch (f.kind) {
      case Activation::Kind::brelu: return {Kind::clamp, 0, f.a};
      case Activation::Kind::hardtanh: return {Kind::clamp, f.a, f.b};
      case Activation::Kind::silu: return {Kind::silu};
      case Activation::Kind::hardswish: return {Kind::hardswish};
      default: return {.kind = Kind::other, .function = f};
    }
  }

  explicit operator bool() const { return kind != Kind::none; }
  // Whether a convolution's kernel can hold it.
  bool is_inline() const { return kind != Kind::other; }
};

}  // namespace fastnet::cuda
