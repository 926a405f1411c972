#pragma once

#include <limits>
#include <optional>

#include "fastnet/core/device.h"
#include "fastnet/core/error.h"
#include "fastnet/core/param_layout.h"

namespace fastnet {

// Replaces every rank's gradient by the weighted sum of them all, bucket by bucket. No call blocks.
class AllReduce {
 public:
  // The ranks have lost touch. Call cancel() to learn which sums were finished.
  class Broken : public Error {
   public:
    using Error::Error;
  };

  virtual ~AllReduce() = default;

  // Starts on a bucket once `written` is ready. Every rank adds the same buckets in the same order.
  virtual void add(Bucket bucket, float weight, Event& written) = 0;
  // Lets the host run ahead. After a step's last add(), makes `queue` wait for the sum, and returns
  // where on the device its squared norm will be. Null if only poll() can tell that it is there.
  virtual const float* join(Queue& /*queue*/) { return nullptr; }
  // Call it after a step's last add(), until it gives the oldest sum's squared norm, which is the
  // same on every rank and is finite only if every element is. That sum is then in device memory.
  virtual std::optional<float> poll() = 0;
  // Stops waiting for the other ranks. Joined sums that are unfinished get the norm kCancelled, so
  // the updates that are queued behind them change nothing.
  virtual void cancel() {}

  static constexpr float kCancelled = -std::numeric_limits<float>::infinity();
};

}  // namespace fastnet
