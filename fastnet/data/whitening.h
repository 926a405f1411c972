#pragma once

#include <span>

#include "fastnet/core/preprocessing.h"
#include "fastnet/data/image.h"

namespace fastnet::data {

// Fills `filters`, each of shape `patch`, so that their outputs on the network's input are
// uncorrelated and have variance 1: the principal components of the images' patches, the strongest
// first, each over its deviation. Any further filters are those negated, so that a ReLU after them
// loses nothing. It looks at an even sample of the images.
void fill_whitening_filters(const ImageSource& images, const Preprocessing& preprocessing,
                            Shape patch, std::span<float> filters);

}  // namespace fastnet::data
