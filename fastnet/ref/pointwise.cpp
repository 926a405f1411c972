#include <algorithm>

#include "fastnet/graph/dropout.h"
#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

template <class Element>
void fill(const View& y, Element element) {
  for (int64_t i = 0; i < y.size(); ++i) y[i] = element(i);
}

}  // namespace

void compute(const op::Bias& /*op*/, const Call& call) {
  const View& b = call.in[1];
  fill(call.out[0], [&](int64_t i) { return call.in[0][i] + b[i % b.size()]; });
}

void compute(const op::BiasGrad& /*op*/, const Call& call) {
  const View& dy = call.in[0];
  const View& db = call.out[0];
  for (int64_t i = 0; i < dy.size(); ++i) db[i % db.size()] += dy[i];
}

void compute(const op::Relu& op, const Call& call) {
  fill(call.out[0], [&](int64_t i) { return std::max<double>(call.in[0][i], op.floor); });
}

void compute(const op::ReluGrad& op, const Call& call) {
  fill(call.out[0], [&](int64_t i) { return call.in[1][i] > op.floor ? call.in[0][i] : 0; });
}

void compute(const op::Activate& op, const Call& call) {
  fill(call.out[0], [&](int64_t i) { return op.function.value(call.in[0][i]); });
}

void compute(const op::ActivateGrad& op, const Call& call) {
  fill(call.out[0], [&](int64_t i) { return op.function.gradient(call.in[1][i], call.in[0][i]); });
}

void compute(const op::Dropout& op, const Call& call) {
  const View& x = call.in[0];
  fill(call.out[0], [&](int64_t i) {
    const uint64_t key = dropout_key(call.batch.key, call.samples[i / x.shape.size()].id, op.salt);
    return dropout_keeps(key, i % x.shape.size(), op.keep) ? x[i] * op.scale : 0;
  });
}

void compute(const op::Sum& op, const Call& call) {
  fill(call.out[0], [&](int64_t i) {
    double sum = 0;
    for (size_t k = 0; k < call.in.size(); ++k) sum += op.coefficients[k] * call.in[k][i];
    return sum;
  });
}

void compute(const op::Max& /*op*/, const Call& call) {
  fill(call.out[0], [&](int64_t i) { return std::max(call.in[0][i], call.in[1][i]); });
}

void compute(const op::MaxGrad& /*op*/, const Call& call) {
  const View& dy = call.in[0];
  for (int64_t i = 0; i < dy.size(); ++i) {
    call.out[call.in[1][i] >= call.in[2][i] ? 0 : 1][i] = dy[i];
  }
}

void compute(const op::Gather& op, const Call& call) {
  const op::GatherTable& table = *op.table;
  const View& y = call.out[0];
  fill(y, [&](int64_t i) {
    const std::span<double> x = call.in[0].row(i / y.shape.size());
    const int64_t e = i % y.shape.size();
    double sum = 0;
    for (int s = table.starts[e]; s < table.starts[e + 1]; ++s) sum += x[table.sources[s]];
    return sum;
  });
}

}  // namespace fastnet::ref
