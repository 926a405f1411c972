#include "fastnet/data/views.h"

#include <algorithm>
#include <cmath>

#include "fastnet/core/random.h"
#include "fastnet/data/resample.h"

namespace fastnet::data {
namespace {

using Crop = Augmentation::Crop;

// Scales the whole image until it covers the frame, whose centre it shares. The output's corner
// is at (top, left) of the frame.
Cut cover(Shape image, Shape frame, int top, int left) {
  const double factor = std::max(static_cast<double>(frame.height) / image.height,
                                 static_cast<double>(frame.width) / image.width);
  const auto axis = [&](int length, int framed, int corner) {
    const double wanted = std::min(length * factor + 1e-6, 1e9);
    const int scaled = std::max(framed, static_cast<int>(wanted));
    return AxisCut{0, length, scaled, (scaled - framed) / 2 + corner};
  };
  return {axis(image.height, frame.height, top), axis(image.width, frame.width, left)};
}

// The crop of Szegedy et al. (2015): 8% to 100% of the area, with sides between 3:4 and 4:3.
Cut resized_crop(Shape image, Shape input, uint64_t seed) {
  Random random(seed);
  const double input_aspect = static_cast<double>(input.width) / input.height;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(image.positions()) * (0.08 + 0.92 * random.uniform());
    const double aspect = input_aspect * std::pow(4.0 / 3.0, 2 * random.uniform() - 1);
    const auto height = static_cast<int>(std::lround(std::sqrt(area / aspect)));
    const auto width = static_cast<int>(std::lround(std::sqrt(area * aspect)));
    if (height < 1 || width < 1 || height > image.height || width > image.width) continue;
    const auto top = static_cast<int>(random.below(image.height - height + 1));
    const auto left = static_cast<int>(random.below(image.width - width + 1));
    return {{top, height, input.height, 0}, {left, width, input.width, 0}};
  }
  return cover(image, input, 0, 0);
}

View fixed_view(const Preprocessing& preprocessing, int64_t number) {
  const int64_t place = number % (kViews / 2);
  const int bottom = preprocessing.frame.height - preprocessing.input.height;
  const int right = preprocessing.frame.width - preprocessing.input.width;
  View view{.crop = Crop::random, .mirror = number >= kViews / 2};
  view.top = place == 4 ? bottom / 2 : (place < 2 ? 0 : bottom);
  view.left = place == 4 ? right / 2 : (place % 2 == 0 ? 0 : right);
  return view;
}

}  // namespace

Cut cut_for(Shape image, const Preprocessing& preprocessing, const View& view) {
  const Shape input = preprocessing.input;
  const Shape frame = preprocessing.frame;
  if (view.crop == Crop::resized) return resized_crop(image, input, view.seed);
  if (view.crop == Crop::random) {
    return cover(image, frame, view.top - preprocessing.padding, view.left - preprocessing.padding);
  }
  if (image.height == input.height && image.width == input.width) return cover(image, input, 0, 0);
  return cover(image, frame, (frame.height - input.height) / 2, (frame.width - input.width) / 2);
}

Shape padded_frame(const Preprocessing& preprocessing) {
  const Shape frame = preprocessing.frame;
  const int border = 2 * preprocessing.padding;
  return {frame.channels, frame.height + border, frame.width + border};
}

View choose_view(const Preprocessing& preprocessing, const LoaderOptions& options, int64_t epoch,
                 uint32_t id) {
  if (options.multiview && !options.training) return fixed_view(preprocessing, epoch);
  const uint64_t key = mix(options.seed, static_cast<uint64_t>(epoch));
  Random random(mix(mix(key, "augmentation"), uint64_t{id}));
  View view{.crop = preprocessing.augmentation.crop};
  view.mirror = random.below(2) == 1 && preprocessing.augmentation.mirror;
  if (view.crop == Crop::random) {
    const Shape frame = padded_frame(preprocessing);
    view.top = static_cast<int>(random.below(frame.height - preprocessing.input.height + 1));
    view.left = static_cast<int>(random.below(frame.width - preprocessing.input.width + 1));
  }
  view.seed = random.bits();
  return view;
}

void render_view(const ImageSource& images, size_t image, const Preprocessing& preprocessing,
                 const View& view, Image& scratch, uint8_t* out) {
  Shape enough = preprocessing.frame;
  // The smallest resized crop has about a quarter of the image's height or width.
  if (view.crop == Crop::resized) enough = {enough.channels, 4 * enough.height, 4 * enough.width};
  const ImageView source = images.read(image, enough, scratch);
  resample(source, cut_for(source.shape, preprocessing, view), preprocessing.input, out);
}

void render_frame(const ImageSource& images, size_t image, const Preprocessing& preprocessing,
                  Image& scratch, uint8_t* out) {
  const ImageView source = images.read(image, preprocessing.frame, scratch);
  const int corner = -preprocessing.padding;
  resample(source, cover(source.shape, preprocessing.frame, corner, corner),
           padded_frame(preprocessing), out);
}

}  // namespace fastnet::data
