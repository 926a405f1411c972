// Convolutions and dense layers are sums of products, y += w * x. Each names its products once,
// and its two gradients visit the same ones.

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

template <class Visit>
void for_each_product(const op::Conv& conv, const View& x, const View& w, const View& y,
                      Visit visit) {
  const int depth = x.shape.channels / conv.groups;
  const int filters_per_group = y.shape.channels / conv.groups;
  const Shape filter{depth, conv.window.size.height, conv.window.size.width};
  for_each_element(y, [&](int64_t n, int k, int i, int j) {
    const int first_channel = k / filters_per_group * depth;
    const int64_t first_weight = (conv.local ? y.shape.index(k, i, j) : k) * filter.size();
    for_each_tap(conv.window, x.shape, i, j, [&](int u, int v, int row, int column) {
      for (int d = 0; d < depth; ++d) {
        visit(x.at(n, first_channel + d, row, column), w[first_weight + filter.index(d, u, v)],
              y.at(n, k, i, j));
      }
    });
  });
}

template <class Visit>
void for_each_product(const View& x, const View& w, const View& y, Visit visit) {
  const int64_t inputs = x.shape.size();
  const int64_t outputs = y.shape.size();
  for (int64_t n = 0; n < y.rows; ++n) {
    for (int64_t o = 0; o < outputs; ++o) {
      for (int64_t i = 0; i < inputs; ++i) {
        visit(x[n * inputs + i], w[o * inputs + i], y[n * outputs + o]);
      }
    }
  }
}

constexpr auto kForward = [](double x, double w, double& y) { y += w * x; };
constexpr auto kInputGrad = [](double& dx, double w, double dy) { dx += w * dy; };
constexpr auto kWeightGrad = [](double x, double& dw, double dy) { dw += x * dy; };

}  // namespace

void compute(const op::Conv& op, const Call& call) {
  for_each_product(op, call.in[0], call.in[1], call.out[0], kForward);
}

void compute(const op::ConvDgrad& op, const Call& call) {
  for_each_product(op.conv, call.out[0], call.in[1], call.in[0], kInputGrad);
}

void compute(const op::ConvWgrad& op, const Call& call) {
  for_each_product(op.conv, call.in[0], call.out[0], call.in[1], kWeightGrad);
}

void compute(const op::Dense& /*op*/, const Call& call) {
  for_each_product(call.in[0], call.in[1], call.out[0], kForward);
}

void compute(const op::DenseDgrad& /*op*/, const Call& call) {
  for_each_product(call.out[0], call.in[1], call.in[0], kInputGrad);
}

void compute(const op::DenseWgrad& /*op*/, const Call& call) {
  for_each_product(call.in[0], call.out[0], call.in[1], kWeightGrad);
}

}  // namespace fastnet::ref
