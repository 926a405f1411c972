#pragma once

#include <functional>

#include "fastnet/runtime/backends.h"

namespace fastnet {

// In seconds.
struct Deadlines {
  double worker = 60;    // for a gradient
  double master = 600;   // for any word from the master
  double startup = 900;  // for each stage before the first step
};

using BackendFactory = std::function<OpenedBackend(const ComputeOptions&, const dist::Seat&)>;

struct JobOptions {
  ComputeOptions compute;
  Deadlines deadlines;
  BackendFactory open = open_backend;
  bool always_start_mpi = false;  // even without a launcher
  bool may_stream_jpeg = false;   // through nvJPEG, which CUDA must be set up for
};

}  // namespace fastnet
