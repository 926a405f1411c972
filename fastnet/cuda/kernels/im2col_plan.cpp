#include <algorithm>

#include "fastnet/cuda/kernels/im2col.h"
#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

enum class Style { pad, space_to_depth, whole };

// `axis` is Extent::height or Extent::width. Returns the patches' length along it.
int patch_axis(Im2col& im2col, const Window& window, int Extent::*axis, int outputs, Style style) {
  const int size = window.size.*axis;
  const int stride = window.stride.*axis;
  im2col.patch.padding.*axis = window.padding.*axis;
  switch (style) {
    case Style::pad:
      im2col.window.size.*axis = size;
      im2col.window.stride.*axis = stride;
      im2col.window.dilation.*axis = window.dilation.*axis;
      return (outputs - 1) * stride + (size - 1) * window.dilation.*axis + 1;
    case Style::space_to_depth:
      im2col.patch.size.*axis = std::min(size, stride);
      im2col.patch.stride.*axis = stride;
      im2col.window.size.*axis = ceil_div(size, stride);
      return outputs + im2col.window.size.*axis - 1;
    case Style::whole:
      im2col.patch.size.*axis = size;
      im2col.patch.stride.*axis = stride;
      im2col.patch.dilation.*axis = window.dilation.*axis;
      break;
  }
  return outputs;
}

Im2col make_im2col(const op::Conv& conv, Shape in, Shape out, Style rows, Style columns) {
  Im2col im2col{.groups = conv.groups, .in = in};
  im2col.out.height = patch_axis(im2col, conv.window, &Extent::height, out.height, rows);
  im2col.out.width = patch_axis(im2col, conv.window, &Extent::width, out.width, columns);
  im2col.out.channels = in.channels * im2col.patch.size.height * im2col.patch.size.width;
  return im2col;
}

// Whether the same padding on both edges gives `outputs` windows, which is all that cuDNN's
// fast engines take.
bool is_symmetric(const Window& window, int Extent::*axis, int length, int outputs) {
  const int reach = (window.size.*axis - 1) * window.dilation.*axis + 1;
  const int room = length + 2 * window.padding.*axis - reach;
  return room >= 0 && room / window.stride.*axis + 1 == outputs;
}

Im2col space_to_depth(const op::Conv& conv, Shape in, Shape out) {
  constexpr int kFewChannels = 32;
  constexpr int kFullTile = 64;
  const auto& [size, stride, padding, dilation] = conv.window;
  if (in.channels * size.height * size.width <= kFewChannels) return full_im2col(conv, in, out);
  if (stride == Extent{1, 1}) return make_im2col(conv, in, out, Style::pad, Style::whole);
  // A small stride leaves room in a tile of channels for the filter's whole width.
  const bool room = in.channels * stride.height * size.width <= kFullTile;
  return make_im2col(conv, in, out, Style::space_to_depth,
                     room ? Style::whole : Style::space_to_depth);
}

}  // namespace

std::optional<Im2col> choose_im2col(const op::Conv& conv, Shape in, Shape out, bool for_speed) {
  if (for_speed && in.channels < kPack && conv.groups == 1 &&
      conv.window.dilation == Extent{1, 1}) {
    Im2col im2col = space_to_depth(conv, in, out);
    im2col.out.channels = round_up(im2col.out.channels, kPack);
    return im2col;
  }
  if (is_symmetric(conv.window, &Extent::height, in.height, out.height) &&
      is_symmetric(conv.window, &Extent::width, in.width, out.width)) {
    return std::nullopt;
  }
  return make_im2col(conv, in, out, Style::pad, Style::pad);
}

Im2col full_im2col(const op::Conv& conv, Shape in, Shape out) {
  return make_im2col(conv, in, out, Style::whole, Style::whole);
}

}  // namespace fastnet::cuda
