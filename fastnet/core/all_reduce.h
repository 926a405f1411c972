#pragma once

#include <optional>

#include "fastnet/core/device.h"
#include "fastnet/core/param_layout.h"

namespace fastnet {

// Replaces every rank's gradient by the weighted sum of them all, bucket by bucket. No call blocks.
class AllReduce {
 public:
  virtual ~AllReduce() = default;

  // Starts on a bucket once `written` is ready. Every rank adds the same buckets in the same order.
  virtual void add(Bucket bucket, float weight, Event& written) = 0;
  // Call it after the step's last add(), until it gives the sum's squared norm, which is the same
  // on every rank and is finite only if every element is. The sum is then in device memory.
  virtual std::optional<float> poll() = 0;
};

}  // namespace fastnet
