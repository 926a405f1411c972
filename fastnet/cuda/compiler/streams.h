#pragma once

// Puts launches on streams, with the waits that their use of memory calls for.

#include <array>
#include <vector>

#include "fastnet/cuda/compiler/lowering.h"

namespace fastnet::cuda {

// A stream for each Lane. The main one is the device's.
class Streams {
 public:
  explicit Streams(GpuDevice& device);
  cudaStream_t operator[](Lane lane) const { return streams_[static_cast<int>(lane)]; }

 private:
  std::vector<OwnedStream> owned_;
  std::array<cudaStream_t, kLanes> streams_{};
};

// Part of a step. It starts from the main stream and ends on it, so it can be captured.
class Schedule {
 public:
  Schedule(std::vector<Launch> launches, const Lowering& lowering,
           std::span<void* const> addresses);

  bool empty() const { return entries_.empty(); }
  void enqueue(const Streams& streams, Context context) const;

 private:
  struct Entry {
    Launch launch;
    std::vector<size_t> waits;  // earlier entries, on other lanes
    OwnedEvent done;            // null unless something waits for it
  };

  std::vector<Entry> entries_;
  OwnedEvent start_;
  std::vector<size_t> side_ends_;  // the last entry of each side lane
};

}  // namespace fastnet::cuda
