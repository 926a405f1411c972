#include "fastnet/data/decode/conversion.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fastnet/core/format.h"

namespace fastnet::data {
namespace {

using Background = PixelRules::Background;

constexpr std::array<const char*, 3> kBackgrounds{"none", "black", "white"};

// A range that people use, if the values fill a fair part of it, so that another sample of the same
// data gives the same one.
ValueRange usual_range(double least, double most, bool floating) {
  if (least >= 0 && most <= 1.01) return {0, 1};
  if (floating && least >= -1.01 && most <= 1.01) return {-1, 1};
  if (least >= 0 && most < 256 && (most > 64 || !floating)) return {0, 255};
  const double full = std::exp2(std::ceil(std::log2(most + 1))) - 1;
  if (!floating && least >= 0 && most - least > full / 4) return {0, full};
  return {least, most > least ? most : least + 1};
}

int grey_of(const uint8_t* pixel, int colours) {
  return colours == 1 ? pixel[0] : (pixel[0] + pixel[1] + pixel[2]) / 3;
}

void note_drawing(const Image& image, PixelSurvey& survey) {
  const int colours = image.shape.channels - 1;
  std::array<std::array<int64_t, 256>, 2> greys{};  // of clear pixels, and of opaque ones
  for (size_t i = 0; i < image.pixels.size(); i += colours + 1) {
    ++greys[image.pixels[i + colours] / 128][grey_of(&image.pixels[i], colours)];
  }
  const auto hidden = static_cast<int>(std::ranges::max_element(greys[0]) - greys[0].begin());
  int64_t surplus = 0;  // of the opaque pixels that look like the clear ones, over the others
  for (int grey = 0; grey < 256; ++grey) {
    surplus += std::abs(grey - hidden) <= 16 ? greys[1][grey] : -greys[1][grey];
  }
  if (greys[0][hidden] > 0 && surplus > 0) {
    ++(hidden < 128 ? survey.dark_drawings : survey.light_drawings);
  }
}

}  // namespace

void PixelSurvey::add(double value) {
  if (!std::isfinite(value)) return;
  least = std::min(least, value);
  most = std::max(most, value);
}

PixelRules PixelSurvey::choose(PixelRules given, std::vector<std::string>& notes) const {
  if (!given.range && least <= most) {
    given.range = usual_range(least, most, floating);
    notes.push_back(fmt::format(
        "a sample of the images has values from {:.6g} to {:.6g}, so {:.6g} to {:.6g} becomes 0 to "
        "255 (--pixel-range)",
        least, most, given.range->low, given.range->high));
  }
  if (!given.background && 4 * (dark_drawings + light_drawings) > images) {
    given.background = dark_drawings >= light_drawings ? Background::white : Background::black;
    notes.push_back(fmt::format(
        "the images are drawn in their alpha channel, so they are laid on {} (--background)",
        background_text(given)));
  }
  given.background = given.background.value_or(Background::none);
  return given;
}

uint8_t to_byte(double value, ValueRange range, bool floating) {
  const double span = range.high - range.low;
  // Whole numbers lose their low bits, as in Pillow.
  const double level = floating || span < 255 ? (value - range.low) * 255 / span + 0.5
                                              : (value - range.low) * 256 / (span + 1);
  return level > 0 ? static_cast<uint8_t>(std::min(level, 255.0)) : 0;
}

void convert_deep(std::span<const float> values, Shape shape, ValueRange full, bool floating,
                  const Conversion& conversion, Image& image) {
  const ValueRange range = conversion.rules.range.value_or(full);
  const auto channels = static_cast<size_t>(shape.channels);
  PixelSurvey* const survey = conversion.survey;
  image.resize(shape);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_alpha = channels % 2 == 0 && i % channels == channels - 1;
    image.pixels[i] = to_byte(values[i], is_alpha ? full : range, floating);
    if (survey != nullptr && !is_alpha) survey->add(values[i]);
  }
  if (survey == nullptr) return;
  ++survey->deep_images;
  survey->floating = survey->floating || floating;
}

void remove_alpha(Image& image, const Conversion& conversion) {
  if (image.shape.channels % 2 != 0) return;
  if (conversion.survey != nullptr) note_drawing(image, *conversion.survey);
  const Background background = conversion.rules.background.value_or(Background::none);
  const int ground = background == Background::white ? 255 : 0;
  const int colours = image.shape.channels - 1;
  for (int64_t i = 0; i < image.shape.positions(); ++i) {
    const uint8_t* pixel = &image.pixels[i * (colours + 1)];
    const int alpha = background == Background::none ? 255 : pixel[colours];
    for (int c = 0; c < colours; ++c) {
      image.pixels[i * colours + c] = (pixel[c] * alpha + ground * (255 - alpha) + 127) / 255;
    }
  }
  image.resize({colours, image.shape.height, image.shape.width});
}

void drop_unused_colour(Image& image) {
  if (image.shape.channels != 3) return;
  std::vector<uint8_t>& pixels = image.pixels;
  for (size_t i = 0; i < pixels.size(); i += 3) {
    if (pixels[i] != pixels[i + 1] || pixels[i] != pixels[i + 2]) return;
  }
  for (int64_t i = 0; i < image.shape.positions(); ++i) pixels[i] = pixels[3 * i];
  image.resize({1, image.shape.height, image.shape.width});
}

PixelRules parse_pixel_rules(const std::string& range, const std::string& background) {
  PixelRules rules;
  if (!range.empty()) {
    const size_t comma = std::min(range.find(','), range.size());
    auto& [low, high] = rules.range.emplace(ValueRange{});
    from_text("--pixel-range", range.substr(0, comma), low);
    if (comma < range.size()) from_text("--pixel-range", range.substr(comma + 1), high);
    if (comma == range.size() || low >= high) {
      throw InputError("--pixel-range " + range + ": write LOW,HIGH, as in 0,4095");
    }
  }
  if (background.empty()) return rules;
  const auto* const found = std::ranges::find(kBackgrounds, background);
  if (found == kBackgrounds.end()) {
    throw InputError("--background " + background + ": choose none, black or white");
  }
  rules.background = static_cast<Background>(found - kBackgrounds.begin());
  return rules;
}

std::string range_text(const PixelRules& rules) {
  return rules.range ? fmt::format("{},{}", rules.range->low, rules.range->high) : "";
}

std::string background_text(const PixelRules& rules) {
  return rules.background ? kBackgrounds.at(static_cast<size_t>(*rules.background)) : "";
}

}  // namespace fastnet::data
