#include <cmath>

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

// What a sum over window (i, j) is divided by.
int divisor(const op::Pool& pool, Shape image, int i, int j) {
  if (pool.kind != op::Pool::Kind::average) return 1;
  int taps = 0;
  for_each_tap(pool.window, image, i, j, [&](int, int, int, int) { ++taps; });
  return taps;
}

bool beats(const op::Pool& pool, double x, double best) {
  return pool.kind == op::Pool::Kind::max ? x > best : std::abs(x) > std::abs(best);
}

}  // namespace

void compute(const op::Pool& op, const Call& call) {
  const View& x = call.in[0];
  for_each_element(call.out[0], [&](int64_t n, int c, int i, int j) {
    double& y = call.out[0].at(n, c, i, j);
    int choice = -1;
    for_each_tap(op.window, x.shape, i, j, [&](int u, int v, int row, int column) {
      const double value = x.at(n, c, row, column);
      if (!op.chooses()) {
        y += value;
      } else if (choice < 0 || beats(op, value, y)) {
        y = value;
        choice = u * op.window.size.width + v;
      }
    });
    y /= divisor(op, x.shape, i, j);
    if (call.out.size() > 1) call.out[1].at(n, c, i, j) = choice;
  });
}

void compute(const op::PoolGrad& op, const Call& call) {
  const op::Pool& pool = op.pool;
  const View& dx = call.out[0];
  for_each_element(call.in[0], [&](int64_t n, int c, int i, int j) {
    const double share = call.in[0].at(n, c, i, j) / divisor(pool, dx.shape, i, j);
    for_each_tap(pool.window, dx.shape, i, j, [&](int u, int v, int row, int column) {
      if (pool.chooses() && call.in[1].at(n, c, i, j) != u * pool.window.size.width + v) return;
      dx.at(n, c, row, column) += share;
    });
  });
}

}  // namespace fastnet::ref
