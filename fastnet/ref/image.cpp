#include <algorithm>

#include "fastnet/graph/fill_target.h"
#include "fastnet/ref/kernels.h"

namespace fastnet::ref {

void compute(const op::Image& /*op*/, const Call& call) {
  const View& x = call.out[0];
  const Shape stored = call.batch.stored;
  const auto& mean = call.normalization.mean;
  const auto& scale = call.normalization.scale;
  for_each_element(x, [&](int64_t n, int c, int i, int j) {
    if (n >= call.count()) return;
    const Sample& sample = call.samples[n];
    const int column = sample.left + (sample.mirror != 0 ? x.shape.width - 1 - j : j);
    const uint8_t* image = call.batch.pixels + sample.image * stored.size();
    double value = image[stored.index(c, sample.top + i, column)];
    if (!mean.empty()) value -= mean[x.shape.index(c, i, j)];
    if (!scale.empty()) value *= scale[c];
    x.at(n, c, i, j) = value;
  });
}

void compute(const op::Label& op, const Call& call) {
  const View& t = call.out[0];
  for_each_element(t, [&](int64_t n, int c, int i, int j) {
    const int label = call.samples[n].label;
    t.at(n, c, i, j) = op.one_hot ? (c == label ? 1 : 0) : label;
  });
}

void compute(const op::Target& op, const Call& call) {
  std::vector<float> rows(call.out[0].size());
  op::fill_target(op, call.batch, call.out[0].shape, rows);
  std::ranges::copy(rows, call.out[0].values.begin());
}

}  // namespace fastnet::ref
