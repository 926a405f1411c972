#include <algorithm>
#include <cmath>

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

// How many values each channel has in the batch's real rows.
double population(const Call& call) {
  return static_cast<double>(call.count() * call.in[0].shape.positions());
}

// Calls visit(element, channel) for each of them.
template <class Visit>
void for_each_real(const Call& call, Visit visit) {
  const Shape shape = call.in[0].shape;
  for (int64_t i = 0; i < call.count() * shape.size(); ++i) visit(i, i % shape.channels);
}

void find_statistics(const Call& call) {
  const View& x = call.in[0];
  const View& mean = call.out[1];
  const double n = population(call);
  for_each_real(call, [&](int64_t i, int64_t c) { mean[c] += x[i] / n; });
  for_each_real(call, [&](int64_t i, int64_t c) {
    const double square = (x[i] - mean[c]) * (x[i] - mean[c]);
    call.out[2][c] += square / n;
    call.out[3][c] += square / std::max(n - 1, 1.0);
  });
}

}  // namespace

void compute(const op::BatchNorm& op, const Call& call) {
  const bool training = call.out.size() > 1;
  if (training) find_statistics(call);
  const View& x = call.in[0];
  const View& mean = training ? call.out[1] : call.in[3];
  const View& variance = training ? call.out[2] : call.in[4];
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t c = i % x.shape.channels;
    const double standard = (x[i] - mean[c]) / std::sqrt(variance[c] + op.epsilon);
    call.out[0][i] = call.in[1][c] * standard + call.in[2][c];
  }
}

void compute(const op::BatchNormGrad& op, const Call& call) {
  const View& dy = call.in[0];
  const View& gamma = call.in[2];
  const View& dgamma = call.out[1];
  const View& dbeta = call.out[2];
  const auto deviation = [&](int64_t c) { return std::sqrt(call.in[5][c] + op.epsilon); };
  const auto standard = [&](int64_t i, int64_t c) {
    return (call.in[1][i] - call.in[4][c]) / deviation(c);
  };
  for_each_real(call, [&](int64_t i, int64_t c) {
    dgamma[c] += dy[i] * standard(i, c);
    dbeta[c] += dy[i];
  });
  for_each_real(call, [&](int64_t i, int64_t c) {
    const double through_statistics = (dbeta[c] + standard(i, c) * dgamma[c]) / population(call);
    call.out[0][i] = gamma[c] / deviation(c) * (dy[i] - through_statistics);
  });
}

}  // namespace fastnet::ref
