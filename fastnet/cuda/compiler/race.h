#pragma once

// Times a library call's candidates against each other, on random data.

#include <chrono>

#include "fastnet/cuda/compiler/autotune.h"

namespace fastnet::cuda {

class Race {
 public:
  using Clock = std::chrono::steady_clock;

  struct Winner {
    size_t index = 0;  // among the candidates
    Algorithm algorithm;
  };

  explicit Race(Lowering& lowering);

  // Tries the candidates in order until the deadline, or until one works if that takes longer.
  // Empty if none works within most_workspace(). Blocks.
  std::optional<Winner> run(const Launch& launch, const std::vector<Candidate>& candidates,
                            Clock::time_point deadline);

 private:
  // Gives the launch's tensors places full of random numbers, and returns that of the workspace.
  void* place(const Launch& launch);
  // Infinite if the algorithm fails. One that is far behind `best_seconds` is timed only roughly.
  double seconds(const Launch& launch, const Algorithm& algorithm, const Operands& operands,
                 double best_seconds) const;

  Lowering& lowering_;
  cudaStream_t stream_;
  Buffer input_;
  Buffer memory_;
  std::vector<void*> addresses_;
};

}  // namespace fastnet::cuda
