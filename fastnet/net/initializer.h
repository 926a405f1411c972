#pragma once

#include <functional>
#include <span>

#include "fastnet/core/random.h"

namespace fastnet {

// Fills a parameter with its first values, in the order of memory: channel last.
using Initializer = std::function<void(Random&, std::span<float>)>;

Initializer constant(float value);
Initializer normal(float deviation, float mean = 0);
Initializer uniform(float low, float high);

}  // namespace fastnet
