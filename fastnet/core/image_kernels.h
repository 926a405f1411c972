#pragma once

// What augmentation asks of a device. The host draws every random choice; the device does the work
// on the pixels, a batch at a time.

#include <cstdint>
#include <span>

#include "fastnet/core/cut.h"
#include "fastnet/core/portable.h"
#include "fastnet/core/shape.h"

namespace fastnet::augment {

// One of torchvision's functional transforms, on bytes.
struct ImageOp {
  enum class Kind {
    shear_x,      // by `amount` pixels a row, about the top left corner
    shear_y,      //
    translate_x,  // by `amount` pixels
    translate_y,  //
    rotate,       // by `amount` degrees, anticlockwise
    sharpness,    // these four are factors: 1 changes nothing
    brightness,   //
    saturation,   //
    contrast,     //
    hue,          // adds `amount` of a turn
    posterize,    // keeps `amount` bits
    solarize,     // inverts the levels from `amount` up
    autocontrast,
    equalize,
  };
  Kind kind = Kind::brightness;
  float amount = 1;

  FASTNET_HOST_DEVICE bool reads_neighbours() const { return kind <= Kind::sharpness; }
};

struct Rectangle {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;

  FASTNET_HOST_DEVICE bool holds(int row, int column) const {
    return row >= top && row < top + height && column >= left && column < left + width;
  }
};

// All that happens to one image, in this order.
struct Transform {
  static constexpr int kMaxOps = 12;

  uint32_t image = 0;  // which of TransformBatch::pixels
  int top = 0;         // the crop's corner
  int left = 0;
  bool mirror = false;
  bool vflip = false;
  int op_count = 0;
  ImageOp ops[kMaxOps];
  Rectangle erased;
};

// All pointers are to device memory.
struct TransformBatch {
  const uint8_t* pixels = nullptr;  // images of shape `stored`, end to end
  Shape stored;
  Shape shape;                    // of each result
  const uint8_t* fill = nullptr;  // an image of `shape`, which shows where another is erased
  uint8_t* out = nullptr;         // a result for each Transform
  uint8_t* scratch = nullptr;     // as large as `out`
};

// How each image of a batch takes in the one before it, and the first the last.
struct Mix {
  float blend = 0;   // MixUp: the other image's share of every pixel
  Rectangle pasted;  // CutMix: this part is the other image's

  // The other image's share of the result, and so of the target.
  float share(Shape shape) const {
    return blend +
           static_cast<float>(pasted.height * pasted.width) / static_cast<float>(shape.positions());
  }
};

struct Resampling {
  const uint8_t* pixels = nullptr;
  Shape shape;  // of the source
  Cut cut;
  uint8_t* out = nullptr;
};

// Each call queues its work on the device's main queue, and copies its list at once.
class ImageKernels {
 public:
  virtual ~ImageKernels() = default;

  // Each result has `shape`.
  virtual void resample(std::span<const Resampling> images, Shape shape) = 0;
  virtual void transform(std::span<const Transform> images, const TransformBatch& batch) = 0;
  virtual void mix(const Mix& mix, const uint8_t* images, int count, Shape shape, uint8_t* out) = 0;
};

}  // namespace fastnet::augment
