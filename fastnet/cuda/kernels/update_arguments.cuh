#pragma once

#include "fastnet/graph/update.h"

namespace fastnet::cuda {

// The part of an Update that is plain bytes, and so can be a kernel's argument.
struct UpdateArguments {
  explicit UpdateArguments(const Update& u)
      : gradient(u.gradient),
        device_squared_norm(u.squared_norm),
        known_squared_norm(u.known_squared_norm),
        clip_norm(u.clip_norm),
        w(u.weights),
        m(u.velocity),
        v(u.mean_square),
        seen(u.seen),
        working(u.working) {}

  __device__ float squared_norm() const {
    return device_squared_norm != nullptr ? *device_squared_norm : known_squared_norm;
  }

  const void* gradient;
  const float* device_squared_norm;
  float known_squared_norm;
  float clip_norm;
  float* w;
  float* m;
  float* v;
  float* seen;
  void* working;
};

}  // namespace fastnet::cuda
