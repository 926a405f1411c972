#include "fastnet/ref/update.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fastnet::ref {
namespace {

using op::Hyperparameters;
using Matrix = std::vector<std::vector<double>>;

void step(const Hyperparameters& h, double gradient, int64_t i, Optimizer& optimizer) {
  double& w = optimizer.weights[i];
  double& m = optimizer.velocity[i];
  double g = gradient + h.weight_decay * w;
  if (!optimizer.seen.empty()) {
    double& v = optimizer.mean_square[i];
    v = h.beta2 * v + (1 - h.beta2) * std::pow(h.beta1 * m + h.alpha * g, 2);
    const double average_step = h.gap_lr * std::sqrt(v * h.inv_bias_correction2) + h.eps;
    g /= 1 + std::abs(w - optimizer.seen[i]) / average_step;
  }
  if (h.kind == Hyperparameters::Kind::sgd) {
    m = h.beta1 * m - h.lr * g;
    if (h.moves) w += m;
  } else if (h.kind == Hyperparameters::Kind::nesterov) {
    m = h.beta1 * m + h.alpha * g;
    w -= h.lr_beta1 * m + h.lr * g;
  } else {
    double& v = optimizer.mean_square[i];
    m = h.beta1 * m + h.alpha * g;
    v = h.beta2 * v + (1 - h.beta2) * g * g;
    w -= h.step_size * m / (std::sqrt(v * h.inv_bias_correction2) + h.eps) + h.lr_decay * w;
  }
}

Matrix transposed(const Matrix& a) {
  Matrix result(a[0].size(), std::vector<double>(a.size()));
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < a[0].size(); ++j) result[j][i] = a[i][j];
  }
  return result;
}

// beta * c + alpha * a * b
Matrix add_product(double beta, Matrix c, double alpha, const Matrix& a, const Matrix& b) {
  for (size_t i = 0; i < c.size(); ++i) {
    for (size_t j = 0; j < c[0].size(); ++j) {
      c[i][j] *= beta;
      for (size_t k = 0; k < b.size(); ++k) c[i][j] += alpha * a[i][k] * b[k][j];
    }
  }
  return c;
}

Matrix newton_schulz(Matrix x, int steps) {
  using op::NewtonSchulz;
  if (x.size() > x[0].size()) return transposed(newton_schulz(transposed(x), steps));
  const Matrix zeros(x.size(), std::vector<double>(x.size()));
  for (int i = 0; i < steps; ++i) {
    const Matrix a = add_product(0, zeros, 1, x, transposed(x));
    x = add_product(NewtonSchulz::a, x, 1, add_product(NewtonSchulz::b, a, NewtonSchulz::c, a, a),
                    x);
  }
  return x;
}

// One block: `rows` rows from `first`, which counts elements.
void muon(const Hyperparameters& h, const ParamInfo& param, std::span<const double> gradient,
          int64_t first, int64_t rows, Optimizer& optimizer) {
  const int64_t columns = param.row.size();
  const std::span<double> w(&optimizer.weights[first], rows * columns);
  Matrix x(rows, std::vector<double>(columns));
  double squares = 0;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double& m = optimizer.velocity[first + i];
    m = h.beta1 * m + gradient[first + i];
    squares += std::pow(x[i / columns][i % columns] = h.beta1 * m + gradient[first + i], 2);
  }
  for (std::vector<double>& row : x) {
    for (double& value : row) value /= std::sqrt(squares) + op::NewtonSchulz::eps;
  }
  x = newton_schulz(x, param.learning.method.ns_steps);

  const double norm = std::sqrt(std::inner_product(w.begin(), w.end(), w.begin(), 0.0));
  const auto height = static_cast<double>(rows);
  const double tall = std::sqrt(std::max(1.0, height / static_cast<double>(columns)));
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (param.learning.method.renormalize && norm > 0) w[i] *= std::sqrt(height) / norm;
    w[i] -= h.lr * tall * x[i / columns][i % columns] + h.lr_decay * w[i];
  }
}

void constrain(const NormConstraint& constraint, std::span<double> row) {
  using Kind = NormConstraint::Kind;
  if (constraint.kind == Kind::none) return;
  const bool centred = constraint.kind == Kind::centred;
  const auto n = static_cast<double>(row.size());
  const double mean = centred ? std::accumulate(row.begin(), row.end(), 0.0) / n : 0;
  double squares = 0;
  for (const double w : row) squares += (w - mean) * (w - mean);
  const double norm = std::sqrt(squares) / (centred ? n : 1);
  if (norm == 0) return;  // no factor could help

  double wanted = std::min<double>(norm, constraint.max);
  if (constraint.kind == Kind::exact) wanted = constraint.max;
  if (centred) wanted = std::max<double>(wanted, constraint.min);
  for (double& w : row) w *= wanted / norm;
}

}  // namespace

void update(const ParamLayout& params, const Update& settings, std::span<const double> gradient,
            Optimizer& optimizer) {
  const std::span<double> weights = optimizer.weights;
  Update described = settings;  // as if its pointers were to the optimizer's buffers
  float present = 0;
  described.seen = optimizer.seen.empty() ? nullptr : &present;
  described.mean_square = optimizer.mean_square.empty() ? nullptr : &present;
  const std::vector<Hyperparameters> all = op::hyperparameters_of(described);

  const double norm = std::sqrt(double{settings.known_squared_norm});
  std::vector<double> clipped(gradient.begin(), gradient.end());
  if (settings.clip_norm > 0 && norm > settings.clip_norm) {
    for (double& g : clipped) g *= settings.clip_norm / norm;
  }
  for (size_t p = 0; p < params.params().size() && std::isfinite(norm); ++p) {
    const ParamInfo& param = params.params()[p];
    const int64_t end = param.offset + param.size();
    if (param.is_state) {
      const double rate = 1 - std::pow(1.0 - param.merge_rate, settings.batches);
      for (int64_t i = param.offset; i < end; ++i) weights[i] += rate * (gradient[i] - weights[i]);
      continue;
    }
    if (param.frozen) continue;
    if (all[p].kind == Hyperparameters::Kind::muon) {
      for (int64_t r = 0; r < param.rows; r += param.block_rows()) {
        muon(all[p], param, clipped, param.offset + r * param.row.size(),
             std::min(param.block_rows(), param.rows - r), optimizer);
      }
    } else {
      for (int64_t i = param.offset; i < end; ++i) step(all[p], clipped[i], i, optimizer);
    }
    for (int64_t r = 0; r < param.rows; ++r) {
      constrain(param.learning.constraint,
                weights.subspan(param.offset + r * param.row.size(), param.row.size()));
    }
  }
  if (!optimizer.seen.empty()) optimizer.seen = optimizer.weights;
}

}  // namespace fastnet::ref
