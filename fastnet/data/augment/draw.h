#pragma once

// The random choices of augmentation, with torchvision's distributions.

#include "fastnet/core/image_kernels.h"
#include "fastnet/core/preprocessing.h"
#include "fastnet/core/random.h"

namespace fastnet::data {

// All but the crop and the mirror, which belong to the sample's View. Each kind of augmentation
// draws from a stream of its own, so switching one on leaves the others' choices as they were.
augment::Transform draw_transform(const Augmentation& augmentation, Shape shape, uint64_t key);

// MixUp or CutMix, and if both are on, either one as likely as the other.
augment::Mix draw_mix(const Augmentation& augmentation, Shape shape, uint64_t key);

}  // namespace fastnet::data
