#pragma once

// A dropout mask depends on the seed, epoch, sample, layer and element, and on nothing else.
// So it is the same on every device and worker, and is recomputed rather than stored.

#include "fastnet/core/random.h"

namespace fastnet {

FASTNET_HOST_DEVICE constexpr uint64_t dropout_key(uint64_t batch_key, uint32_t sample_id,
                                                   uint64_t salt) {
  return mix(mix(batch_key, salt), uint64_t{sample_id});
}

// `element` counts within the example, in memory order. One hash serves four elements.
FASTNET_HOST_DEVICE constexpr bool dropout_keeps(uint64_t key, uint64_t element, float keep) {
  const auto draw = static_cast<uint32_t>(mix(key, element / 4) >> (element % 4 * 16)) & 0xffffU;
  return static_cast<float>(draw) < keep * 65536.0F;
}

}  // namespace fastnet
