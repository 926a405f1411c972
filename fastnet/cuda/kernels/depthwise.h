#pragma once

// Depthwise convolutions in bf16, with square filters of 3, 5 or 7 and a stride of 1 or 2.

#include "fastnet/cuda/compiler/norm_tasks.h"

namespace fastnet::cuda {

// Whether the task is such a convolution or one of its gradients, and Passes::depthwise is on.
bool suits_depthwise(const Lowering& lowering, const Task& task);

void lower_depthwise(Lowering& lowering, const Task& task);

// What follows is shared by the three passes' files.

inline constexpr int kDepthwiseThreads = 128;
inline constexpr int kStrip = 4;  // the columns that a thread takes at once

// Up to this size, one kernel has the registers for both gradients, which read the same tensors.
inline constexpr int kMostJointSize = 3;

// Larger filters need more registers.
constexpr int depthwise_blocks_per_sm(int size, int stride, bool joint = false) {
  if (joint) return 3;
  return size == 3 ? (stride == 1 ? 5 : 4) : (size == 5 ? 3 : 2);
}

// Cuts the images into tiles of `tile_rows` x kStrip. A thread keeps two channels, and takes every
// (grid.y * block.y)-th tile.
struct DepthwiseTiles {
  int size;
  int stride;
  Extent padding;
  Shape x;
  Shape y;
  int rows;  // of an image, in the kernel's own steps
  int tile_rows;
  int down;
  int across;
  int count;
  dim3 grid;
  dim3 block;
};

// The tensors of the filters' gradient, whichever kernel finds it. `task` is that gradient's.
struct FilterGradient {
  Value x;
  std::optional<NormTask> norm;  // that gives x, if it is deferred
  Value partial;                 // a row for each block

  FilterGradient(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles);
  void add_totals(Lowering& lowering, const Task& task) const;
};

Launch depthwise_fprop(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles);
Launch depthwise_dgrad(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles,
                       const std::optional<FilterGradient>& filters);
Launch depthwise_wgrad(const Task& task, const DepthwiseTiles& tiles,
                       const FilterGradient& filters);

}  // namespace fastnet::cuda
