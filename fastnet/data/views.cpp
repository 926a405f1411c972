#include "fastnet/data/views.h"

#include <algorithm>
#include <array>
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

// The crop of Szegedy et al. (2015): a random share of the area, of a random aspect.
Cut resized_crop(Shape image, Shape input, const Augmentation& ranges, uint64_t seed) {
  Random random(seed);
  const auto between = [&](double low, double high) {
    return low + (high - low) * random.uniform();
  };
  const double input_aspect = static_cast<double>(input.width) / input.height;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(image.positions()) *
                        between(ranges.crop_area.low, ranges.crop_area.high);
    const double aspect = input_aspect * std::exp(between(std::log(ranges.crop_aspect.low),
                                                          std::log(ranges.crop_aspect.high)));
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

// The plain centre comes first.
View test_view(int64_t number) {
  constexpr std::array kShifts{0, -1, 1};
  return {.mirror = number % 2 == 1, .shift = kShifts[number / 2]};
}

}  // namespace

Cut cut_for(Shape image, const Preprocessing& preprocessing, const View& view) {
  const Shape input = preprocessing.input;
  const Shape frame = preprocessing.frame;
  if (view.crop == Crop::resized) {
    return resized_crop(image, input, preprocessing.augmentation, view.seed);
  }
  if (view.crop == Crop::random) {
    const int border = preprocessing.padding;
    Cut cut = cover(image, frame, view.top - border, view.left - border);
    cut.reflect = preprocessing.augmentation.reflect;
    return cut;
  }
  const bool as_it_is = image.height == input.height && image.width == input.width;
  const Shape scaled = as_it_is ? input : frame;
  Cut cut = cover(image, scaled, (scaled.height - input.height) / 2 + view.shift,
                  (scaled.width - input.width) / 2 + view.shift);
  cut.reflect = true;
  return cut;
}

Shape detail_needed(const Preprocessing& preprocessing, Crop crop) {
  const Shape frame = preprocessing.frame;
  if (crop != Crop::resized) return frame;
  // The shorter side of the smallest crop: by default, about a quarter of the image's.
  const Augmentation& ranges = preprocessing.augmentation;
  const double narrowest = std::min(ranges.crop_aspect.low, 1 / ranges.crop_aspect.high);
  const double times = std::min(1 / std::sqrt(ranges.crop_area.low * narrowest), 1024.0);
  const auto factor = static_cast<int>(std::max(1L, std::lround(times)));
  return {frame.channels, factor * frame.height, factor * frame.width};
}

Shape padded_frame(const Preprocessing& preprocessing) {
  const bool random = preprocessing.augmentation.crop == Crop::random;
  const Shape inner = random ? preprocessing.frame : preprocessing.input;
  const int border = 2 * (random ? preprocessing.padding : test_margin(preprocessing));
  return {inner.channels, inner.height + border, inner.width + border};
}

View choose_view(const Preprocessing& preprocessing, const LoaderOptions& options, int64_t epoch,
                 uint32_t id) {
  if (options.multiview && !options.training) return fixed_view(preprocessing, epoch);
  if (!options.training) return test_view(epoch % preprocessing.test_views);
  const uint64_t key = mix(options.seed, static_cast<uint64_t>(epoch));
  Random random(mix(mix(key, "augmentation"), uint64_t{id}));
  View view{.crop = preprocessing.augmentation.crop};
  view.mirror = random.below(2) == 1 && preprocessing.augmentation.mirror;
  if (preprocessing.augmentation.mirror && preprocessing.augmentation.alternate_mirror) {
    view.mirror = (mix(mix(options.seed, "mirror"), uint64_t{id}) + epoch) % 2 == 1;
  }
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
  const ImageView source = images.read(image, detail_needed(preprocessing, view.crop), scratch);
  resample(source, cut_for(source.shape, preprocessing, view), preprocessing.input, out);
}

void render_frame(const ImageSource& images, size_t image, const Preprocessing& preprocessing,
                  Image& scratch, uint8_t* out) {
  const ImageView source = images.read(image, preprocessing.frame, scratch);
  const View corner{.crop = preprocessing.augmentation.crop, .shift = -test_margin(preprocessing)};
  resample(source, cut_for(source.shape, preprocessing, corner), padded_frame(preprocessing), out);
}

}  // namespace fastnet::data
