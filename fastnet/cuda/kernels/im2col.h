#pragma once

// im2col rewrites a convolution by moving a patch of its filter's taps into the channels:
//
//   patches[i, j, (group, u, v, d)] = x[i * step - padding + u * dilation, likewise, (group, d)]
//
// A smaller filter over the patches then computes the same sums. This has three uses.
// - Tensor cores need channels in eights. im2col fills those of a narrow first layer with taps
//   instead of zeros; for a strided layer that is space-to-depth.
// - A patch of one pixel only pads, for windows that hang over one edge more than the other.
// - A patch of the whole filter turns a `local` layer into a batch of matrix products.

#include <optional>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

struct Im2col {
  Window patch;
  int groups = 1;
  Shape in;
  Shape out;      // may have more channels than the patch fills; those are zero
  Window window;  // of the convolution that remains

  Shape filter() const { return {out.channels / groups, window.size.height, window.size.width}; }
};

// The im2col that a convolution from `in` to `out` needs or, with `for_speed`, gains by.
std::optional<Im2col> choose_im2col(const op::Conv& conv, Shape in, Shape out, bool for_speed);
Im2col full_im2col(const op::Conv& conv, Shape in, Shape out);

// Each returns the tensor of patches, which is made once however many tasks ask.
Value im2col_input(Lowering& lowering, const std::string& layer, Value x, const Im2col& im2col);
Value im2col_weights(Lowering& lowering, const std::string& layer, Value w, const Im2col& im2col);

// Each turns the gradient of a tensor of patches into that of the original.
void col2im_dgrad(Lowering& lowering, const std::string& layer, Value patches, Value dx,
                  const Im2col& im2col);
void col2im_wgrad(Lowering& lowering, const std::string& layer, Value patches, Value dw,
                  const Im2col& im2col);

// Writes the batch's images to `out` as patches.
void add_image_launch(Lowering& lowering, const std::string& name, Value out, const Im2col& im2col);

}  // namespace fastnet::cuda
