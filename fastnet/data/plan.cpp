// Decides how a data set's images reach a network.

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "fastnet/data/data_set.h"
#include "fastnet/data/parallel.h"
#include "fastnet/data/resample.h"
#include "fastnet/data/views.h"

namespace fastnet::data {
namespace {

using Crop = Augmentation::Crop;

// The mean is exact for a set within either bound, and otherwise taken from an even sample.
constexpr size_t kMeanImages = 4096;
constexpr size_t kMeanBytes = size_t{256} << 20;

void settle_frame(Preprocessing& plan, std::optional<Shape> native) {
  const Shape input = plan.input;
  plan.frame = input;
  if (plan.augmentation.crop == Crop::centre) return;
  const auto near = [](int side, int wanted) { return side >= wanted && 2 * side <= 3 * wanted; };
  if (native && near(native->height, input.height) && near(native->width, input.width)) {
    plan.frame = {input.channels, native->height, native->width};
  } else {
    plan.frame = usual_frame(input);
  }
}

std::vector<float> mean_image(const ImageSource& images, const Preprocessing& plan) {
  const auto size = static_cast<size_t>(plan.input.size());
  const size_t count = std::min(images.size(), std::max(kMeanImages, kMeanBytes / size));
  // Whole numbers sum to the same in any order, so the thread count does not matter.
  std::vector<uint64_t> total(size);
  size_t sound = 0;
  std::string damage;
  std::mutex mutex;
  parallel_for(count, 0, [&](size_t begin, size_t end) {
    std::vector<uint64_t> sum(size);
    std::vector<uint8_t> pixels(size);
    Image scratch;
    size_t summed = 0;
    for (size_t i = begin; i < end; ++i) {
      try {
        render_view(images, i * images.size() / count, plan, {}, scratch, pixels.data());
      } catch (const DamagedImage& error) {
        const std::lock_guard lock(mutex);
        damage = error.what();
        continue;  // training names and counts it
      }
      for (size_t j = 0; j < size; ++j) sum[j] += pixels[j];
      ++summed;
    }
    const std::lock_guard lock(mutex);
    for (size_t j = 0; j < size; ++j) total[j] += sum[j];
    sound += summed;
  });
  if (sound == 0) throw InputError(damage + "; nor could any other training image be read");
  std::vector<float> mean(size);
  for (size_t j = 0; j < size; ++j) {
    mean[j] = static_cast<float>(static_cast<double>(total[j]) / static_cast<double>(sound));
  }
  return mean;
}

// The centre of the format's own mean image, if that is the frame that crops are taken from.
std::optional<std::vector<float>> given_mean(const DataSet& data, const Preprocessing& plan) {
  if (data.mean_shape != plan.frame) return {};
  const Shape input = plan.input;
  const int top = (plan.frame.height - input.height) / 2;
  const int left = (plan.frame.width - input.width) / 2;
  std::vector<float> mean(input.size());
  for (int y = 0; y < input.height; ++y) {
    std::copy_n(&data.mean[plan.frame.index(0, top + y, left)], input.index(0, 1, 0),
                &mean[input.index(0, y, 0)]);
  }
  return mean;
}

}  // namespace

void check_input(const Split& split, Shape input) {
  checked_shape(input.channels, input.height, input.width, "--input");
  const int channels = split.images->shape().value_or(Shape{3, 1, 1}).channels;
  if (!can_convert(channels, input.channels)) {
    throw InputError(
        fmt::format("{}: has {} channels, which cannot become the {} of the input {}; "
                    "give --input {} channels",
                    split.images->name(0), channels, input.channels, to_string(input), channels));
  }
}

Preprocessing plan_preprocessing(const DataSet& data, std::optional<Shape> input,
                                 Augmentation augmentation,
                                 std::optional<Normalization> normalization, int resize) {
  if (!input && !data.input) {
    throw InputError(
        fmt::format("{} do not fix the size that the network sees; give it, as in "
                    "--input 3x224x224",
                    data.format));
  }
  Preprocessing plan{.input = input ? *input : *data.input, .augmentation = augmentation};
  check_input(data.train, plan.input);
  if (resize > 0) {
    plan.frame = augment::resized_frame(plan.input, resize);
  } else {
    settle_frame(plan, data.image_shape);
  }
  if (plan.frame == plan.input && augmentation.crop == Crop::random) {
    plan.padding = std::max(1, std::min(plan.input.height, plan.input.width) / 8);  // 4 for 32
  }
  if (normalization) {
    plan.normalization = *normalization;
  } else if (auto mean = given_mean(data, plan)) {
    plan.normalization.mean = std::move(*mean);
  } else {
    plan.normalization.mean = mean_image(*data.train.images, plan);
  }
  return plan;
}

Preprocessing scaled_preprocessing(const Preprocessing& preprocessing, Shape input) {
  const Shape was = preprocessing.input;
  const auto scaled = [](int64_t value, int to, int from) {
    return static_cast<int>((value * to + from / 2) / from);
  };
  Preprocessing plan = preprocessing;
  plan.input = input;
  plan.frame.height = scaled(plan.frame.height, input.height, was.height);
  plan.frame.width = scaled(plan.frame.width, input.width, was.width);
  plan.padding = scaled(plan.padding, input.height, was.height);
  if (plan.normalization.mean.empty()) return plan;

  // A mean image is smooth, so the nearest pixel will do.
  plan.normalization.mean.resize(input.size());
  for (int y = 0; y < input.height; ++y) {
    for (int x = 0; x < input.width; ++x) {
      const int64_t nearest = was.index(0, (2 * y + 1) * was.height / (2 * input.height),
                                        (2 * x + 1) * was.width / (2 * input.width));
      std::copy_n(&preprocessing.normalization.mean[nearest], input.channels,
                  &plan.normalization.mean[input.index(0, y, x)]);
    }
  }
  return plan;
}

}  // namespace fastnet::data
