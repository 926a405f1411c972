// Each op first sums over the whole batch. What is left treats each example alone, so it can start
// a chain of stages.

#include <algorithm>
#include <cmath>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

// Calls body(element, channel) for each element of some pixels.
template <class Body>
void for_each_channel(int64_t pixels, int64_t channels, Body body) {
  vectorised([=](auto /*lanes*/) {
    for (int64_t start = 0; start < pixels * channels; start += channels) {
      for_each_block(channels, [=](auto width, int64_t first) {
        for_each_lane(width, [=](int64_t i) { body(start + first + i, first + i); });
      });
    }
  });
}

// For each channel, the sums of a and of a * b over the batch's real rows. They are in double, so
// that a mean far from zero can be taken out afterwards.
struct Moments {
  Moments(const float* a, const float* b, Shape shape, const BatchInfo& batch)
      : count(static_cast<double>(batch.count * shape.positions())) {
    const int64_t channels = shape.channels;
    std::vector<std::vector<double>> parts(thread_count());
    parallel_for(batch.count * shape.positions(), [&](Share pixels) {
      parts[pixels.part].resize(2 * channels);
      const int64_t start = pixels.begin * channels;
      for_each_channel(pixels.end - pixels.begin, channels,
                       [=, sums = parts[pixels.part].data()](int64_t i, int64_t c) {
                         sums[c] += a[start + i];
                         sums[channels + c] += double{a[start + i]} * b[start + i];
                       });
    });
    plain.resize(channels);
    product.resize(channels);
    for (const std::vector<double>& sums : parts) {
      for (int64_t c = 0; c < channels; ++c) {
        plain[c] += sums[c];
        product[c] += sums[channels + c];
      }
    }
  }

  double count;
  std::vector<double> plain;
  std::vector<double> product;
};

void store_statistics(const Moments& moments, float* mean, float* variance, float* unbiased) {
  const double n = std::max(moments.count, 1.0);
  for (size_t c = 0; c < moments.plain.size(); ++c) {
    const double average = moments.plain[c] / n;
    const double squares = std::max(moments.product[c] - n * average * average, 0.0);
    mean[c] = static_cast<float>(average);
    variance[c] = static_cast<float>(squares / n);
    unbiased[c] = static_cast<float>(squares / std::max(n - 1, 1.0));
  }
}

}  // namespace

Stage make_stage(const op::BatchNorm& norm, const Site& site) {
  const Shape shape = site.in_shape();
  const bool training = site.op.outputs.size() > 1;
  const float* x = site.input(0);
  const float* gamma = site.input(1);
  const float* beta = site.input(2);
  float* mean = training ? site.output(1) : site.input(3);
  float* variance = training ? site.output(2) : site.input(4);
  float* unbiased = training ? site.output(3) : nullptr;
  const auto scales = site.workspace.take(shape.channels);

  const auto prepare = [=, &batch = site.context.batch.info] {
    if (training) store_statistics({x, x, shape, batch}, mean, variance, unbiased);
    for (int c = 0; c < shape.channels; ++c) {
      scales.data()[c] = gamma[c] / std::sqrt(variance[c] + norm.epsilon);
    }
  };
  const auto apply = [=](const Row& row) {
    for_each_channel(shape.positions(), shape.channels,
                     [=, in = row.in(0), y = row.out(), scale = scales.data()](
                         int64_t i, int64_t c) { y[i] = (in[i] - mean[c]) * scale[c] + beta[c]; });
  };
  return {.run = apply, .before = prepare};
}

// dx = scale * (dy - level - slope * (x - mean)), with three such numbers for each channel.
Stage make_stage(const op::BatchNormGrad& grad, const Site& site) {
  const Shape shape = site.in_shape();
  const float* mean = site.input(4);
  const auto numbers = site.workspace.take(shape.channels, 3);
  const BatchInfo& batch = site.context.batch.info;

  const auto prepare = [=, &batch, dy = site.input(0), x = site.input(1), gamma = site.input(2),
                        variance = site.input(5), dgamma = site.output(1), dbeta = site.output(2)] {
    const Moments moments(dy, x, shape, batch);
    const auto n = static_cast<float>(std::max(moments.count, 1.0));
    for (int c = 0; c < shape.channels; ++c) {
      const float inverse = 1 / std::sqrt(variance[c] + grad.epsilon);
      dbeta[c] = static_cast<float>(moments.plain[c]);
      dgamma[c] = static_cast<float>(moments.product[c] - mean[c] * moments.plain[c]) * inverse;
      numbers.data(0)[c] = gamma[c] * inverse;
      numbers.data(1)[c] = dbeta[c] / n;
      numbers.data(2)[c] = dgamma[c] * inverse / n;
    }
  };
  const auto apply = [=, &batch](const Row& row) {
    if (row.index >= batch.count) {
      std::fill_n(row.out(), shape.size(), 0.0F);
      return;
    }
    for_each_channel(shape.positions(), shape.channels,
                     [=, dy = row.in(0), x = row.in(1), dx = row.out(), scale = numbers.data(0),
                      level = numbers.data(1), slope = numbers.data(2)](int64_t i, int64_t c) {
                       dx[i] = scale[c] * (dy[i] - level[c] - slope[c] * (x[i] - mean[c]));
                     });
  };
  return {.run = apply, .before = prepare};
}

}  // namespace fastnet::cpu
