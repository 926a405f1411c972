#pragma once

#include <functional>
#include <span>

#include "fastnet/core/random.h"
#include "fastnet/core/shape.h"

namespace fastnet {

// Fills a parameter with its first values, in the order of memory: channel last.
using Initializer = std::function<void(Random&, std::span<float>)>;

Initializer constant(float value);
Initializer normal(float deviation, float mean = 0);
Initializer uniform(float low, float high);

namespace nn {

// For a convolution's filters of shape `filter`, in `groups` groups. The first of each group pass
// on one input channel each, as PyTorch's dirac_ has it, and `rest` fills any others.
Initializer identity_filters(Shape filter, int64_t groups, Initializer rest);

// Marks filters that a new run replaces with ones that whiten its training images. Where there is
// no data, as in a benchmark, `stand_in` fills them.
struct Whitening {
  Initializer stand_in;

  void operator()(Random& random, std::span<float> out) const { stand_in(random, out); }
};

}  // namespace nn

}  // namespace fastnet
