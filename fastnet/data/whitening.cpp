#include "fastnet/data/whitening.h"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <vector>

#include "fastnet/core/random.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

constexpr size_t kImages = 1024;
constexpr int kPatchesPerImage = 64;
// A share of the mean variance that is added to each, so that noise is not magnified without bound.
constexpr double kRegularization = 5e-4;

// A column for each patch, at random places. They are zeros if the image does not decode.
void take_patches(const ImageSource& images, size_t image, const Preprocessing& plan, Shape patch,
                  Image& scratch, float* out) {
  const Shape input = plan.input;
  std::vector<uint8_t> pixels(input.size());
  try {
    render_view(images, image, plan, {}, scratch, pixels.data());
  } catch (const DamagedImage&) {
    return;  // training names and counts it
  }
  const auto& [mean, scale] = plan.normalization;
  Random random(image);
  for (int n = 0; n < kPatchesPerImage; ++n) {
    const auto top = static_cast<int>(random.below(input.height - patch.height + 1));
    const auto left = static_cast<int>(random.below(input.width - patch.width + 1));
    for (int row = top; row < top + patch.height; ++row) {
      for (int64_t i = 0; i < patch.index(0, 1, 0); ++i) {
        const int64_t at = input.index(0, row, left) + i;
        *out++ = (static_cast<float>(pixels[at]) - (mean.empty() ? 0 : mean[at])) *
                 (scale.empty() ? 1 : scale[i % input.channels]);
      }
    }
  }
}

}  // namespace

void fill_whitening_filters(const ImageSource& images, const Preprocessing& preprocessing,
                            Shape patch, std::span<float> filters) {
  const Eigen::Index size = patch.size();
  const size_t count = std::min(images.size(), kImages);
  Eigen::MatrixXf patches =
      Eigen::MatrixXf::Zero(size, static_cast<Eigen::Index>(count) * kPatchesPerImage);
  parallel_for(count, 0, [&](size_t begin, size_t end) {
    Image scratch;
    for (size_t i = begin; i < end; ++i) {
      take_patches(images, i * images.size() / count, preprocessing, patch, scratch,
                   patches.data() + i * kPatchesPerImage * size);
    }
  });
  const Eigen::MatrixXf products = patches * patches.transpose();
  const Eigen::MatrixXd covariance = products.cast<double>() / static_cast<double>(patches.cols());
  const double least = kRegularization * covariance.trace() / static_cast<double>(size) + 1e-12;

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(covariance);
  for (Eigen::Index filter = 0; filter < std::ssize(filters) / size; ++filter) {
    const Eigen::Index component = size - 1 - filter % size;  // they come weakest first
    const double gain =
        (filter < size ? 1 : -1) / std::sqrt(solver.eigenvalues()[component] + least);
    for (Eigen::Index i = 0; i < size; ++i) {
      filters[filter * size + i] = static_cast<float>(gain * solver.eigenvectors()(i, component));
    }
  }
}

}  // namespace fastnet::data
