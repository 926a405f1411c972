#include "fastnet/ref/finite_differences.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fastnet/core/random.h"

namespace fastnet::ref {
namespace {

constexpr int64_t kSampledElements = 4096;
constexpr double kLossRounding = 1e-14;  // relative, after a long sum in double

struct Move {
  int64_t element = 0;  // in the flat buffer
  double from = 0;
  double direction = 0;
};

// One element from each of up to kSampledElements equal runs.
std::vector<Move> sample_moves(std::span<const double> weights, const ParamInfo& param,
                               uint64_t seed) {
  Random random(mix(seed, param.name));
  const int64_t count = std::min(param.size(), kSampledElements);
  std::vector<Move> moves;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = i * param.size() / count;
    const int64_t end = (i + 1) * param.size() / count;
    const int64_t element = param.offset + begin + static_cast<int64_t>(random.below(end - begin));
    moves.push_back({element, weights[element], random.normal()});
  }
  return moves;
}

// The ops up to the last cost. They were built for training, so dropout still drops.
Program forward_pass(Program program) {
  while (!program.ops.empty() && !program.ops.back().is<op::Cost>()) program.ops.pop_back();
  program.mode = Mode::test;
  return program;
}

}  // namespace

double gradient_error(const Program& program, std::span<double> weights, const Batch& batch,
                      const Step& step, const ParamInfo& param, uint64_t seed) {
  const std::vector<Move> moves = sample_moves(weights, param, seed);
  double predicted = 0;
  double squared_norm = 0;
  for (const Move& move : moves) {
    predicted += step.gradient[move.element] * move.direction;
    squared_norm += step.gradient[move.element] * step.gradient[move.element];
  }
  const Program forward = forward_pass(program);
  const auto loss_at = [&](double distance) {
    for (const Move& move : moves) weights[move.element] = move.from + distance * move.direction;
    const double loss = run(forward, weights, batch).loss;
    for (const Move& move : moves) weights[move.element] = move.from;
    return loss;
  };

  double least = std::numeric_limits<double>::infinity();
  for (const double distance : {1e-5, 1e-6, 1e-7}) {
    const double measured = (loss_at(distance) - loss_at(-distance)) / (2 * distance);
    // The floor keeps rounding from counting against a gradient that is truly zero.
    const double floor = kLossRounding * (1 + std::abs(step.loss)) / distance / kGradientTolerance;
    const double scale = std::max({std::sqrt(squared_norm), std::abs(measured), floor});
    const double error = std::abs(measured - predicted) / scale;
    if (error < least) least = error;  // never true of NaN
    if (least <= kGradientTolerance) break;
  }
  return least;
}

}  // namespace fastnet::ref
