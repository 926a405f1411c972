// A convolution of few channels, such as a network's first. A filter's row of taps and the pixels
// under it each lie in one piece, so they serve as a matrix's row with no copying.

#include <algorithm>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/multiply.h"
#include "fastnet/cpu/partial_sums.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

struct NarrowConv {
  NarrowConv(const Window& of, Shape in_shape, Shape out_shape)
      : window(of),
        in(in_shape),
        out(out_shape),
        padded{in.channels, (out.height - 1) * of.stride.height + of.size.height,
               (out.width - 1) * of.stride.width + of.size.width},
        filter{in.channels, of.size.height, of.size.width} {}

  // Copies an image into the frame that the windows cover.
  void pad(const float* x, float* frame) const {
    const auto [top, left] = window.padding;
    const int rows = std::min(in.height, padded.height - top);
    const int columns = std::min(in.width, padded.width - left);
    std::fill_n(frame, padded.size(), 0.0F);
    for (int row = 0; row < rows && columns > 0; ++row) {
      std::copy_n(x + in.index(0, row, 0), columns * in.channels,
                  frame + padded.index(0, top + row, left));
    }
  }

  Window window;
  Shape in;
  Shape out;
  Shape padded;
  Shape filter;
};

}  // namespace

bool is_narrow(const op::Conv& conv, Shape in, Shape out) {
  return in.channels < kLanes && out.channels % kLanes == 0 && conv.groups == 1 && !conv.local &&
         conv.window.dilation == Extent{};
}

Stage make_stage(const op::Conv& conv, const Site& site) {
  const NarrowConv g(conv.window, site.in_shape(), site.out_shape());
  const int64_t filters = g.out.channels;
  const auto frames = site.workspace.take(g.padded.size(), thread_count());
  const auto taps = site.workspace.take(g.filter.size() * filters);  // filters last
  const float* w = site.input(1);
  // One row of the output, with a term for each row of taps.
  const Multiplication product{.rows = g.out.width,
                               .columns = filters,
                               .depth = g.filter.index(0, 1, 0),
                               .a_row_step = g.padded.index(0, 0, g.window.stride.width),
                               .b_depth_step = filters,
                               .c_row_step = filters,
                               .terms = g.filter.height,
                               .a_term_step = g.padded.index(0, 1, 0),
                               .b_term_step = g.filter.index(0, 1, 0) * filters};
  const auto convolve = [=](const Row& row) {
    float* frame = frames.data(row.part);
    g.pad(row.in(0), frame);
    for (int i = 0; i < g.out.height; ++i) {
      multiply(product, frame + g.padded.index(0, i * g.window.stride.height, 0), taps.data(),
               row.out() + g.out.index(0, i, 0));
    }
  };
  return {.run = convolve, .before = [=] {
            transpose(filters, g.filter.size(), w, g.filter.size(), taps.data(), filters);
          }};
}

Stage make_stage(const op::ConvWgrad& grad, const Site& site) {
  const NarrowConv g(grad.conv.window, site.in_shape(0), site.in_shape(1));
  const int64_t filters = g.out.channels;
  const auto frames = site.workspace.take(g.padded.size(), thread_count());
  const PartialSums sums(site.workspace, g.filter.size() * filters);  // filters last
  float* dw = site.output(0);
  // One row of taps, with a term for each of as many rows of dy as stay in the nearest cache.
  const int band = std::max(1, 6000 / (g.out.width * g.out.channels));
  const Multiplication product{.rows = g.filter.index(0, 1, 0),
                               .columns = filters,
                               .depth = g.out.width,
                               .a_row_step = 1,
                               .a_depth_step = g.padded.index(0, 0, g.window.stride.width),
                               .b_depth_step = filters,
                               .c_row_step = filters,
                               .a_term_step = g.padded.index(0, g.window.stride.height, 0),
                               .b_term_step = g.out.index(0, 1, 0),
                               .add_to_c = true};
  const auto add = [=](const Row& row) {
    float* frame = frames.data(row.part);
    g.pad(row.in(0), frame);
    Multiplication part = product;
    for (int i = 0; i < g.out.height; i += band) {
      part.terms = std::min(band, g.out.height - i);
      for (int u = 0; u < g.filter.height; ++u) {
        multiply(part, frame + g.padded.index(0, i * g.window.stride.height + u, 0),
                 row.in(1) + g.out.index(0, i, 0),
                 sums.of(row.part) + g.filter.index(0, u, 0) * filters);
      }
    }
  };
  return {
      .run = add,
      .before = [=] { sums.clear(); },
      .after =
          [=] { transpose(g.filter.size(), filters, sums.total(), filters, dw, g.filter.size()); }};
}

}  // namespace fastnet::cpu
