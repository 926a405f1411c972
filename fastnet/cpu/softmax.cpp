#include "fastnet/cpu/softmax.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/cpu/kernels.h"

namespace fastnet::cpu {

void softmax(const float* x, int64_t size, float* y) {
  const float largest = *std::max_element(x, x + size);  // subtracted so that exp() cannot overflow
  std::transform(x, x + size, y, [=](float value) { return std::exp(value - largest); });
  const auto sum = static_cast<float>(std::accumulate(y, y + size, 0.0));
  std::transform(y, y + size, y, [=](float value) { return value / sum; });
}

Stage make_stage(const op::Softmax& /*softmax*/, const Site& site) {
  return {[size = site.out_size()](const Row& row) { softmax(row.in(0), size, row.out()); }};
}

Stage make_stage(const op::SoftmaxGrad& /*grad*/, const Site& site) {
  return {[size = site.out_size()](const Row& row) {
    const float* dy = row.in(0);
    const float* y = row.in(1);
    const auto mean = static_cast<float>(std::inner_product(dy, dy + size, y, 0.0));
    for (int64_t i = 0; i < size; ++i) row.out()[i] = y[i] * (dy[i] - mean);
  }};
}

}  // namespace fastnet::cpu
