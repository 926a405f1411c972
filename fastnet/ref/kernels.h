#pragma once

// One function for each op. Outputs start as zeros, so a function may add to them.

#include <span>
#include <vector>

#include "fastnet/graph/program.h"

namespace fastnet::ref {

// A tensor's values. Choices and other whole numbers are held as doubles too.
struct View {
  std::span<double> values;
  int64_t rows = 0;
  Shape shape;
  Tensor::Element element = Tensor::Element::real;

  int64_t size() const { return std::ssize(values); }
  double& operator[](int64_t i) const { return values[i]; }
  std::span<double> row(int64_t n) const { return values.subspan(n * shape.size(), shape.size()); }
  double& at(int64_t n, int channel, int i, int j) const {
    return values[n * shape.size() + shape.index(channel, i, j)];
  }
};

struct Call {
  std::vector<View> in;
  std::vector<View> out;
  const Batch& batch;
  const std::vector<Sample>& samples;  // padded to the batch size
  const Normalization& normalization;

  int count() const { return static_cast<int>(batch.samples.size()); }
};

// Calls visit(n, channel, row, column) for every element of a tensor.
template <class Visit>
void for_each_element(const View& x, Visit visit) {
  for (int64_t n = 0; n < x.rows; ++n) {
    for (int i = 0; i < x.shape.height; ++i) {
      for (int j = 0; j < x.shape.width; ++j) {
        for (int c = 0; c < x.shape.channels; ++c) visit(n, c, i, j);
      }
    }
  }
}

// Calls visit(u, v, row, column) for each tap of window (i, j) that lies inside the image.
template <class Visit>
void for_each_tap(const Window& window, Shape image, int i, int j, Visit visit) {
  for (int u = 0; u < window.size.height; ++u) {
    for (int v = 0; v < window.size.width; ++v) {
      const int row = i * window.stride.height - window.padding.height + u * window.dilation.height;
      const int column = j * window.stride.width - window.padding.width + v * window.dilation.width;
      if (row < 0 || row >= image.height || column < 0 || column >= image.width) continue;
      visit(u, v, row, column);
    }
  }
}

void compute(const op::Image& op, const Call& call);
void compute(const op::Label& op, const Call& call);
void compute(const op::Target& op, const Call& call);
void compute(const op::Conv& op, const Call& call);
void compute(const op::ConvDgrad& op, const Call& call);
void compute(const op::ConvWgrad& op, const Call& call);
void compute(const op::Dense& op, const Call& call);
void compute(const op::DenseDgrad& op, const Call& call);
void compute(const op::DenseWgrad& op, const Call& call);
void compute(const op::Bias& op, const Call& call);
void compute(const op::BiasGrad& op, const Call& call);
void compute(const op::Relu& op, const Call& call);
void compute(const op::ReluGrad& op, const Call& call);
void compute(const op::Activate& op, const Call& call);
void compute(const op::ActivateGrad& op, const Call& call);
void compute(const op::Dropout& op, const Call& call);
void compute(const op::Pool& op, const Call& call);
void compute(const op::PoolGrad& op, const Call& call);
void compute(const op::Lrn& op, const Call& call);
void compute(const op::LrnGrad& op, const Call& call);
void compute(const op::BatchNorm& op, const Call& call);
void compute(const op::BatchNormGrad& op, const Call& call);
void compute(const op::Softmax& op, const Call& call);
void compute(const op::SoftmaxGrad& op, const Call& call);
void compute(const op::Sum& op, const Call& call);
void compute(const op::Max& op, const Call& call);
void compute(const op::MaxGrad& op, const Call& call);
void compute(const op::Gather& op, const Call& call);
void compute(const op::Cost& op, const Call& call);
void compute(const op::CostGrad& op, const Call& call);
void compute(const op::Custom& op, const Call& call);

}  // namespace fastnet::ref
