#pragma once

// Carries out one image's Transform. The same code runs on a CPU thread and on a GPU's block of
// threads, which differ in their Team:
//   team.each(count, body)  calls body(i) for each i below count, and returns once all have ended
//   team.increment(bin)     adds 1, though others may be doing so too

#include "fastnet/core/pixel_formulas.h"

namespace fastnet::augment {

template <class Team>
class ImageTransformer {
 public:
  // Makes result number `index` of the batch. The team shares `bins`, which has kLevels elements.
  FASTNET_HOST_DEVICE ImageTransformer(Team team, const TransformBatch& batch, int64_t index,
                                       uint32_t* bins)
      : team_(team),
        batch_(batch),
        shape_(batch.shape),
        pixels_(static_cast<int>(shape_.positions())),
        image_(batch.out + index * shape_.size()),
        spare_(batch.scratch + index * shape_.size()),
        bins_(bins) {}

  FASTNET_HOST_DEVICE void run(const Transform& transform) {
    // Start in whichever buffer makes the last swap leave the image in `out`.
    for (int i = 0; i < transform.op_count; ++i) {
      if (transform.ops[i].reads_neighbours()) swap_buffers();
    }
    crop(transform);
    for (int i = 0; i < transform.op_count; ++i) apply(transform.ops[i]);
    erase(transform.erased);
  }

 private:
  using Kind = ImageOp::Kind;

  FASTNET_HOST_DEVICE void apply(ImageOp op) {
    const float amount = op.amount;
    switch (op.kind) {
      case Kind::brightness:
        return map_levels([=](uint8_t level) { return blend(level, 0, amount); });
      case Kind::posterize:
        return map_levels([=](uint8_t level) { return level & (0xff00 >> int(amount)); });
      case Kind::solarize:
        return map_levels([=](uint8_t level) { return level >= amount ? 255 - level : level; });
      case Kind::saturation: return saturate(amount);
      case Kind::hue: return map_colours([=](uint8_t* rgb) { shift_hue(rgb, amount); });
      case Kind::contrast: return adjust_contrast(amount);
      case Kind::autocontrast:
      case Kind::equalize: return stretch_channels(op.kind);
      case Kind::sharpness:
        return redraw([&](int row, int column, uint8_t* pixel) {
          sharpen(image_, shape_, amount, row, column, pixel);
        });
      default: break;
    }
    const Affine map = inverse_map(op, shape_);
    redraw([&](int row, int column, uint8_t* to) { warp(image_, shape_, map, row, column, to); });
  }

  FASTNET_HOST_DEVICE void crop(const Transform& transform) {
    const uint8_t* source = batch_.pixels + transform.image * batch_.stored.size();
    team_.each(pixels_, [&](int i) {
      const int row = i / shape_.width;
      const int column = i % shape_.width;
      const int top = transform.top + (transform.vflip ? shape_.height - 1 - row : row);
      const int left = transform.left + (transform.mirror ? shape_.width - 1 - column : column);
      copy_pixel(source + batch_.stored.index(0, top, left), pixel(i));
    });
  }

  FASTNET_HOST_DEVICE void erase(Rectangle box) {
    team_.each(box.height * box.width, [&](int i) {
      const int64_t at = shape_.index(0, box.top + i / box.width, box.left + i % box.width);
      copy_pixel(batch_.fill + at, image_ + at);
    });
  }

  FASTNET_HOST_DEVICE void saturate(float factor) {
    map_colours([=](uint8_t* rgb) {
      const float base = grey(rgb, 3);
      for (int c = 0; c < 3; ++c) rgb[c] = blend(rgb[c], base, factor);
    });
  }

  FASTNET_HOST_DEVICE void adjust_contrast(float factor) {
    count_levels([&](int i) { return grey(pixel(i), shape_.channels); });
    team_.each(1, [&](int) { contrast_table(bins_, pixels_, factor); });
    map_levels([&](uint8_t level) { return bins_[level]; });
  }

  FASTNET_HOST_DEVICE void stretch_channels(Kind kind) {
    for (int c = 0; c < shape_.channels; ++c) {
      count_levels([&](int i) { return pixel(i)[c]; });
      team_.each(1, [&](int) {
        kind == Kind::equalize ? equalize_table(bins_, pixels_) : autocontrast_table(bins_);
      });
      team_.each(pixels_, [&](int i) { pixel(i)[c] = static_cast<uint8_t>(bins_[pixel(i)[c]]); });
    }
  }

  template <class LevelOf>
  FASTNET_HOST_DEVICE void count_levels(LevelOf level_of) {
    team_.each(kLevels, [&](int level) { bins_[level] = 0; });
    team_.each(pixels_, [&](int i) { team_.increment(bins_[level_of(i)]); });
  }

  template <class Map>
  FASTNET_HOST_DEVICE void map_levels(Map map) {
    team_.each(pixels_ * shape_.channels,
               [&](int i) { image_[i] = static_cast<uint8_t>(map(image_[i])); });
  }

  // An image that is not RGB has no colour to change.
  template <class Map>
  FASTNET_HOST_DEVICE void map_colours(Map map) {
    if (shape_.channels == 3) team_.each(pixels_, [&](int i) { map(pixel(i)); });
  }

  // For an op that reads a pixel's neighbours, and so cannot work in place.
  template <class Draw>
  FASTNET_HOST_DEVICE void redraw(Draw draw) {
    team_.each(pixels_, [&](int i) {
      draw(i / shape_.width, i % shape_.width, spare_ + int64_t{i} * shape_.channels);
    });
    swap_buffers();
  }

  FASTNET_HOST_DEVICE void swap_buffers() {
    uint8_t* const was = image_;
    image_ = spare_;
    spare_ = was;
  }
  FASTNET_HOST_DEVICE uint8_t* pixel(int i) const { return image_ + int64_t{i} * shape_.channels; }
  FASTNET_HOST_DEVICE void copy_pixel(const uint8_t* from, uint8_t* to) const {
    for (int c = 0; c < shape_.channels; ++c) to[c] = from[c];
  }

  Team team_;
  TransformBatch batch_;
  Shape shape_;
  int pixels_;
  uint8_t* image_;
  uint8_t* spare_;
  uint32_t* bins_;
};

}  // namespace fastnet::augment
