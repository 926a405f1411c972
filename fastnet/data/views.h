#pragma once

// Which part of an image the network sees.

#include <cstdint>

#include "fastnet/core/cut.h"
#include "fastnet/core/preprocessing.h"
#include "fastnet/data/data_loader.h"

namespace fastnet::data {

// One sample's choices in one epoch.
struct View {
  Augmentation::Crop crop = Augmentation::Crop::centre;
  int top = 0;  // a random crop's corner in the padded frame
  int left = 0;
  bool mirror = false;
  uint64_t seed = 0;  // of a resized crop, which cannot be drawn until the image's size is known
  int shift = 0;      // of the centre, down and to the right
};

// The furthest that a test's views are shifted.
inline int test_margin(const Preprocessing& preprocessing) {
  return preprocessing.test_views == 6 ? 1 : 0;
}

View choose_view(const Preprocessing& preprocessing, const LoaderOptions& options, int64_t epoch,
                 uint32_t id);

Cut cut_for(Shape image, const Preprocessing& preprocessing, const View& view);

// How much of a large image's size the decoder must keep for such crops.
Shape detail_needed(const Preprocessing& preprocessing, Augmentation::Crop crop);

// Reads an image and writes the view of it, unmirrored, in the shape of the input.
void render_view(const ImageSource& images, size_t image, const Preprocessing& preprocessing,
                 const View& view, Image& scratch, uint8_t* out);

// The image that all views but resized crops are cut from: for random crops the frame with its
// border, and otherwise the centre with the test's margin.
Shape padded_frame(const Preprocessing& preprocessing);
void render_frame(const ImageSource& images, size_t image, const Preprocessing& preprocessing,
                  Image& scratch, uint8_t* out);

}  // namespace fastnet::data
