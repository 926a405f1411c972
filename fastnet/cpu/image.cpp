#include <algorithm>

#include "fastnet/core/error.h"
#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"

namespace fastnet::cpu {
namespace {

void crop(const uint8_t* image, Shape stored, const Sample& sample, Shape shape, float* x) {
  const int64_t channels = shape.channels;
  const int64_t length = shape.width * channels;
  for (int row = 0; row < shape.height; ++row, x += length) {
    const uint8_t* line = image + stored.index(0, sample.top + row, sample.left);
    if (sample.mirror == 0) {
      vector_loop(length, [=](int64_t i) { x[i] = line[i]; });
      continue;
    }
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t i = 0; i < length; i += channels) x[i + c] = line[length - channels - i + c];
    }
  }
}

void normalise(const float* mean, const float* scale, int64_t size, float* x) {
  vector_loop(size, [=](int64_t i) { x[i] = (x[i] - mean[i]) * scale[i]; });
}

}  // namespace

Stage make_stage(const op::Image& /*image*/, const Site& site) {
  const Shape shape = site.out_shape();
  const Normalization& given = site.context.normalization;
  if ((!given.mean.empty() && std::ssize(given.mean) != shape.size()) ||
      (!given.scale.empty() && std::ssize(given.scale) != shape.channels)) {
    throw Error("the normalisation does not fit an input of " + to_string(shape));
  }
  std::vector<float> mean = given.mean;
  mean.resize(shape.size());
  std::vector<float> scale(shape.size(), 1);
  for (size_t i = 0; i < scale.size() && !given.scale.empty(); ++i) {
    scale[i] = given.scale[i % shape.channels];
  }

  return {[=, &batch = site.context.batch](const Row& row) {
    if (row.index >= batch.info.count) {
      std::fill_n(row.out(), shape.size(), 0.0F);
      return;
    }
    const Sample& sample = batch.samples[row.index];
    const Shape stored = batch.stored;
    if (stored.channels != shape.channels || sample.top + shape.height > stored.height ||
        sample.left + shape.width > stored.width) {
      throw Error("a crop of " + to_string(shape) + " leaves its image of " + to_string(stored));
    }
    crop(&batch.pixels[row.index * stored.size()], stored, sample, shape, row.out());
    normalise(mean.data(), scale.data(), shape.size(), row.out());
  }};
}

Stage make_stage(const op::Label& label, const Site& site) {
  return {[label, size = site.out_size(), &batch = site.context.batch](const Row& row) {
    const int32_t own = batch.samples[row.index].label;
    for (int64_t i = 0; i < size; ++i) {
      row.out()[i] = static_cast<float>(label.one_hot ? int32_t{i == own} : own);
    }
  }};
}

Stage make_stage(const op::Target& /*target*/, const Site& site) {
  return {[id = site.op.outputs[0].id, size = site.out_size(),
           &batch = site.context.batch](const Row& row) {
    std::copy_n(&batch.targets.at(id)[row.index * size], size, row.out());
  }};
}

}  // namespace fastnet::cpu
