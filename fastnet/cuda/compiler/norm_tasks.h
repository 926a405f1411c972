#pragma once

// The tasks of a batch norm and of its gradient, taken apart.

#include <optional>

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/fused_activation.h"

namespace fastnet::cuda {

// The kernels see x as a matrix, with a row per pixel and a column per channel.
struct NormOperands {
  Value x;
  Value gamma;
  Value beta;
  Value mean;
  Value variance;
  float epsilon = 0;
  DType type = DType::f32;
  int rows = 0;
  int columns = 0;
  int positions = 0;  // rows for each example
};

// y = activation(z), where z = norm(x) + shortcut
struct NormTask : NormOperands {
  Value unbiased_variance;  // empty when testing
  Value shortcut;           // may be empty
  FusedActivation activation;
  Value z;
  Value y;

  bool training() const { return static_cast<bool>(unbiased_variance); }
};

// g = (dy + other_dy) times the activation's slope, and then the norm's own gradients from g
struct NormGradTask : NormOperands {
  Value dy;
  Value other_dy;  // may be empty
  FusedActivation activation;
  Value kept;  // that the slope is found from; empty if x gives it
  Value g;
  Value dx;
  Value dgamma;
  Value dbeta;
  Value lines;  // if set, it is written in place of dx: see concat_gradient.h

  bool recomputes_activation() const { return activation && !kept; }
};

// Each is empty for a task of another kind, and for null.
std::optional<NormTask> as_norm(const Lowering& lowering, const Task* task);
std::optional<NormGradTask> as_norm_grad(const Lowering& lowering, const Task* task);

// Whether `reader` is the gradient of `norm`, and needs neither its z nor its y.
bool recomputes(const Lowering& lowering, const Task* reader, const NormTask& norm);
// Whether anything needs the norm's z beside its y.
bool needs_activation_input(const Lowering& lowering, const NormTask& norm);

}  // namespace fastnet::cuda
