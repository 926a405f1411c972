#include "fastnet/cpu/muon.h"

#include <numeric>
#include <vector>

#include "fastnet/cpu/gemm.h"
#include "fastnet/cpu/simd.h"

namespace fastnet::cpu {
namespace {

using op::NewtonSchulz;

float squared_norm(const float* x, int64_t size) {
  return static_cast<float>(std::transform_reduce(x, x + size, 0.0, std::plus{},
                                                  [](double value) { return value * value; }));
}

void scale(float* x, int64_t size, float factor) {
  vector_loop(size, [=](int64_t i) { x[i] *= factor; });
}

void orthogonalize(std::vector<float>& x, int64_t rows, int64_t columns, int steps) {
  scale(x.data(), rows * columns,
        1 / (std::sqrt(squared_norm(x.data(), rows * columns)) + NewtonSchulz::eps));
  // p(X X^T) X equals X p(X^T X), so the smaller square will do.
  const bool tall = rows > columns;
  const int64_t n = tall ? columns : rows;
  std::vector<float> gram(n * n);
  std::vector<float> polynomial(n * n);
  std::vector<float> next(x.size());
  for (int step = 0; step < steps; ++step) {
    gemm(n, n, tall ? rows : columns, {x.data(), columns, tall}, {x.data(), columns, !tall},
         gram.data(), n);
    gemm(n, n, n, {gram.data(), n}, {gram.data(), n}, polynomial.data(), n);
    for (int64_t i = 0; i < n * n; ++i) {
      polynomial[i] = NewtonSchulz::b * gram[i] + NewtonSchulz::c * polynomial[i];
    }
    for (int64_t i = 0; i < n; ++i) polynomial[i * n + i] += NewtonSchulz::a;
    if (tall) {
      gemm(rows, columns, n, {x.data(), columns}, {polynomial.data(), n}, next.data(), columns);
    } else {
      gemm(rows, columns, n, {polynomial.data(), n}, {x.data(), columns}, next.data(), columns);
    }
    x.swap(next);
  }
}

}  // namespace

void muon(const op::Hyperparameters& h, const Method& method, float clip, MuonBlock block) {
  const int64_t size = block.rows * block.columns;
  std::vector<float> direction(size);
  vector_loop(size, [=, x = direction.data()](int64_t i) {
    x[i] = op::muon_direction(h, clip * block.g[i], block.m[i]);
  });
  orthogonalize(direction, block.rows, block.columns, method.ns_steps);

  const auto rows = static_cast<float>(block.rows);
  if (method.renormalize) {
    scale(block.w, size, op::muon_renormalization(rows, squared_norm(block.w, size)));
  }
  const float tall = op::muon_scale(rows, static_cast<float>(block.columns));
  vector_loop(size, [=, x = direction.data()](int64_t i) {
    block.w[i] = op::muon(h, block.w[i], tall * x[i]);
  });
}

}  // namespace fastnet::cpu
