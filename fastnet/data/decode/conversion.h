#pragma once

// From what an image file holds to 8-bit grey or RGB.

#include <cmath>
#include <span>
#include <string>

#include "fastnet/data/image.h"

namespace fastnet::data {

using ValueRange = PixelRules::ValueRange;

// What some images of a data set have shown, from which its PixelRules follow.
struct PixelSurvey {
  int64_t images = 0;
  int64_t deep_images = 0;  // of more than 8 bits
  double least = HUGE_VAL;  // of their finite values
  double most = -HUGE_VAL;
  bool floating = false;
  int64_t dark_drawings = 0;  // images whose shapes would vanish with their alpha
  int64_t light_drawings = 0;

  void add(double value);
  // Fills in what `given` leaves unset, and adds a sentence on each choice that changes pixels.
  PixelRules choose(PixelRules given, std::vector<std::string>& notes) const;
};

struct Conversion {
  PixelRules rules;
  PixelSurvey* survey = nullptr;  // told of the image, if set
};

// Values beyond the range are clipped, and NaN is black.
uint8_t to_byte(double value, ValueRange range, bool floating);

// Takes grey or RGB values, each with or without alpha. `full` is the range of their type.
void convert_deep(std::span<const float> values, Shape shape, ValueRange full, bool floating,
                  const Conversion& conversion, Image& image);
// Makes 1 channel of 2, and 3 of 4.
void remove_alpha(Image& image, const Conversion& conversion);
// For formats that give colour whatever the file holds.
void drop_unused_colour(Image& image);

// "LOW,HIGH" and "none", "black" or "white", as flags and checkpoints have them. Empty is unset.
PixelRules parse_pixel_rules(const std::string& range, const std::string& background);
std::string range_text(const PixelRules& rules);
std::string background_text(const PixelRules& rules);

}  // namespace fastnet::data
