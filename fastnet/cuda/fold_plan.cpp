#include <algorithm>

#include "fastnet/cuda/fold.h"
#include "fastnet/cuda/sizes.h"

namespace fastnet::cuda {
namespace {

enum class Style { pad, space_to_depth, whole };

// `axis` is Extent::height or Extent::width. Returns the folded input's length along it.
int fold_axis(Fold& fold, const Window& window, int Extent::*axis, int outputs, Style style) {
  const int size = window.size.*axis;
  const int stride = window.stride.*axis;
  fold.patch.padding.*axis = window.padding.*axis;
  switch (style) {
    case Style::pad:
      fold.window.size.*axis = size;
      fold.window.stride.*axis = stride;
      fold.window.dilation.*axis = window.dilation.*axis;
      return (outputs - 1) * stride + (size - 1) * window.dilation.*axis + 1;
    case Style::space_to_depth:
      fold.patch.size.*axis = std::min(size, stride);
      fold.patch.stride.*axis = stride;
      fold.window.size.*axis = ceil_div(size, stride);
      return outputs + fold.window.size.*axis - 1;
    case Style::whole:
      fold.patch.size.*axis = size;
      fold.patch.stride.*axis = stride;
      fold.patch.dilation.*axis = window.dilation.*axis;
      break;
  }
  return outputs;
}

Fold make_fold(const op::Conv& conv, Shape in, Shape out, Style rows, Style columns) {
  Fold fold{.groups = conv.groups, .in = in};
  fold.out.height = fold_axis(fold, conv.window, &Extent::height, out.height, rows);
  fold.out.width = fold_axis(fold, conv.window, &Extent::width, out.width, columns);
  fold.out.channels = in.channels * fold.patch.size.height * fold.patch.size.width;
  return fold;
}

// Whether the same padding on both edges gives `outputs` windows, which is all that cuDNN's
// fast engines take.
bool is_symmetric(const Window& window, int Extent::*axis, int length, int outputs) {
  const int reach = (window.size.*axis - 1) * window.dilation.*axis + 1;
  const int room = length + 2 * window.padding.*axis - reach;
  return room >= 0 && room / window.stride.*axis + 1 == outputs;
}

Fold narrow_fold(const op::Conv& conv, Shape in, Shape out) {
  constexpr int kFewChannels = 32;
  constexpr int kFullTile = 64;
  const auto& [size, stride, padding, dilation] = conv.window;
  if (in.channels * size.height * size.width <= kFewChannels) return whole_fold(conv, in, out);
  if (stride == Extent{1, 1}) return make_fold(conv, in, out, Style::pad, Style::whole);
  // A small stride leaves room in a tile of channels for the filter's whole width.
  const bool room = in.channels * stride.height * size.width <= kFullTile;
  return make_fold(conv, in, out, Style::space_to_depth,
                   room ? Style::whole : Style::space_to_depth);
}

}  // namespace

std::optional<Fold> choose_fold(const op::Conv& conv, Shape in, Shape out, bool for_speed) {
  if (for_speed && in.channels < kPack && conv.groups == 1 &&
      conv.window.dilation == Extent{1, 1}) {
    Fold fold = narrow_fold(conv, in, out);
    fold.out.channels = round_up(fold.out.channels, kPack);
    return fold;
  }
  if (is_symmetric(conv.window, &Extent::height, in.height, out.height) &&
      is_symmetric(conv.window, &Extent::width, in.width, out.width)) {
    return std::nullopt;
  }
  return make_fold(conv, in, out, Style::pad, Style::pad);
}

Fold whole_fold(const op::Conv& conv, Shape in, Shape out) {
  return make_fold(conv, in, out, Style::whole, Style::whole);
}

}  // namespace fastnet::cuda
