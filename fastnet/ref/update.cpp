#include "fastnet/ref/update.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fastnet::ref {
namespace {

void descend(const UpdateCoefficients& c, const Update& settings, double gradient, int64_t i,
             Optimizer& optimizer) {
  double& w = optimizer.weights[i];
  double& v = optimizer.velocity[i];
  const double norm = std::sqrt(double{settings.known_squared_norm});
  const bool clipped = settings.clip_norm > 0 && norm > settings.clip_norm;
  double d = (clipped ? settings.clip_norm / norm : 1) * gradient + c.decay * w;
  if (!optimizer.seen.empty()) {
    double& mean_square = optimizer.mean_square[i];
    const double next = c.momentum * v + c.gain * d;
    mean_square = kMeanSquareDecay * mean_square + (1 - kMeanSquareDecay) * next * next;
    const double usual_step = c.gap_unit * std::sqrt(mean_square * settings.mean_square_correction);
    d /= 1 + std::abs(w - optimizer.seen[i]) / (usual_step + 1e-12);
  }
  v = c.momentum * v + c.gain * d;
  if (!optimizer.seen.empty() || optimizer.mean_square.empty()) {
    w += c.velocity_step * v + c.direct_step * d;
    return;
  }
  double& mean_square = optimizer.mean_square[i];
  mean_square = settings.square_decay * mean_square + (1 - settings.square_decay) * d * d;
  const double usual_size = std::sqrt(mean_square * settings.mean_square_correction);
  w += c.velocity_step * v / (usual_size + settings.epsilon) - c.shrink * w;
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
  for (size_t p = 0; p < params.params().size(); ++p) {
    const ParamInfo& param = params.params()[p];
    if (!std::isfinite(settings.known_squared_norm) || (param.frozen && !param.is_state)) continue;
    for (int64_t i = param.offset; i < param.offset + param.size(); ++i) {
      if (param.is_state) {
        weights[i] += param.merge_rate * (gradient[i] - weights[i]);
      } else {
        descend(settings.coefficients[p], settings, gradient[i], i, optimizer);
      }
    }
    for (int64_t r = 0; r < param.rows && !param.is_state; ++r) {
      constrain(param.learning.constraint,
                weights.subspan(param.offset + r * param.row.size(), param.row.size()));
    }
  }
  if (!optimizer.seen.empty()) optimizer.seen = optimizer.weights;
}

}  // namespace fastnet::ref
