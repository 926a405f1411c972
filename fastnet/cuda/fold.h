#pragma once

// Folding rewrites a convolution by moving a patch of its filter's taps into the channels:
//
//   folded[i, j, (group, u, v, d)] = x[i * step - padding + u * dilation, likewise, (group, d)]
//
// A smaller filter over the folded input then computes the same sums. This has three uses.
// - Tensor cores need channels in eights. Folding fills those of a narrow first layer with taps
//   instead of zeros; for a strided layer that is space-to-depth.
// - A patch of one pixel only pads, for windows that hang over one edge more than the other.
// - A patch of the whole filter turns a `local` layer into a batch of matrix products.

#include <optional>

#include "fastnet/cuda/lowering.h"

namespace fastnet::cuda {

struct Fold {
  Window patch;
  int groups = 1;
  Shape in;
  Shape out;      // may have more channels than the patch fills; those are zero
  Window window;  // of the convolution that remains

  Shape filter() const { return {out.channels / groups, window.size.height, window.size.width}; }
};

// The fold that a convolution from `in` to `out` needs or, with `for_speed`, gains by.
std::optional<Fold> choose_fold(const op::Conv& conv, Shape in, Shape out, bool for_speed);
Fold whole_fold(const op::Conv& conv, Shape in, Shape out);

// Each returns the folded tensor, which is made once however many tasks ask.
Value folded_input(Lowering& lowering, const std::string& layer, Value x, const Fold& fold);
Value folded_weights(Lowering& lowering, const std::string& layer, Value w, const Fold& fold);

// Each turns the gradient of a folded tensor into that of the original.
void unfold_input_grad(Lowering& lowering, const std::string& layer, Value folded, Value dx,
                       const Fold& fold);
void unfold_weight_grad(Lowering& lowering, const std::string& layer, Value folded, Value dw,
                        const Fold& fold);

// Writes the batch's images to `out` already folded.
void add_image_launch(Lowering& lowering, const std::string& name, Value out, const Fold& fold);

}  // namespace fastnet::cuda
