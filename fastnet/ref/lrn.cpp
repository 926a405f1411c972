// y = x * base^-power, where base = offset + scale * the sum of d^2 over a window.
// d is x, less its window's mean for the contrast kind.

#include <algorithm>
#include <cmath>

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

using LrnKind = op::Lrn::Kind;
using Windows = std::vector<std::vector<int64_t>>;  // each element's window, within one example

std::vector<int64_t> window_of(const op::Lrn& norm, Shape shape, int c, int i, int j) {
  std::vector<int64_t> window;
  const int half = norm.size / 2;
  if (norm.kind == LrnKind::spatial || norm.kind == LrnKind::contrast) {
    for_each_tap(
        {.size = {norm.size, norm.size}, .padding = {half, half}}, shape, i, j,
        [&](int, int, int row, int column) { window.push_back(shape.index(c, row, column)); });
    return window;
  }
  const int first = norm.kind == LrnKind::channels ? c - half : c / norm.size * norm.size;
  for (int k = std::max(first, 0); k < std::min(first + norm.size, shape.channels); ++k) {
    window.push_back(shape.index(k, i, j));
  }
  return window;
}

Windows windows_of(const op::Lrn& norm, Shape shape) {
  Windows windows;
  for_each_element({.rows = 1, .shape = shape}, [&](int64_t, int c, int i, int j) {
    windows.push_back(window_of(norm, shape, c, i, j));
  });
  return windows;
}

struct Terms {
  std::vector<double> d;
  std::vector<double> base;
};

Terms terms_of(const op::Lrn& norm, const Windows& windows, std::span<const double> x) {
  Terms terms{{x.begin(), x.end()}, std::vector<double>(x.size(), norm.offset)};
  for (size_t e = 0; e < x.size() && norm.kind == LrnKind::contrast; ++e) {
    for (const int64_t k : windows[e]) terms.d[e] -= x[k] / static_cast<double>(windows[e].size());
  }
  for (size_t e = 0; e < x.size(); ++e) {
    for (const int64_t k : windows[e]) terms.base[e] += norm.scale * terms.d[k] * terms.d[k];
  }
  return terms;
}

}  // namespace

void compute(const op::Lrn& op, const Call& call) {
  const Windows windows = windows_of(op, call.in[0].shape);
  for (int64_t n = 0; n < call.in[0].rows; ++n) {
    const auto x = call.in[0].row(n);
    const auto y = call.out[0].row(n);
    const Terms terms = terms_of(op, windows, x);
    for (size_t e = 0; e < x.size(); ++e) y[e] = x[e] * std::pow(terms.base[e], -op.power);
  }
}

void compute(const op::LrnGrad& op, const Call& call) {
  const op::Lrn& norm = op.norm;
  const Windows windows = windows_of(norm, call.in[0].shape);
  for (int64_t n = 0; n < call.in[0].rows; ++n) {
    const auto dy = call.in[0].row(n);
    const auto x = call.in[1].row(n);
    const auto dx = call.out[0].row(n);
    const Terms terms = terms_of(norm, windows, x);
    std::vector<double> dd(x.size());
    for (size_t e = 0; e < x.size(); ++e) {
      const double factor = std::pow(terms.base[e], -norm.power);
      const double dbase = -norm.power * dy[e] * x[e] * factor / terms.base[e];
      dx[e] = dy[e] * factor;
      for (const int64_t k : windows[e]) dd[k] += dbase * norm.scale * 2 * terms.d[k];
    }
    for (size_t e = 0; e < x.size(); ++e) {
      dx[e] += dd[e];
      if (norm.kind != LrnKind::contrast) continue;
      for (const int64_t k : windows[e]) dx[k] -= dd[e] / static_cast<double>(windows[e].size());
    }
  }
}

}  // namespace fastnet::ref
