#pragma once

// Describes images and filters to Hopper's copy engine (TMA), for the implicit GEMMs.
//
// A GEMM's rows are *slots*: the windows of the batch in reading order. At a stride of 1, a line
// of slots also has one for each column of padding at its start, whose results are dropped. A tap's
// pixels are then those of the tap before it, a slot further on, and one copy serves them all.

#include <cuda.h>

#include "fastnet/cuda/kernels/cudnn_conv.h"

namespace fastnet::cuda {

inline constexpr int kTileChannels = 64;
inline constexpr int kTileRowBytes = 2 * kTileChannels;
inline constexpr int kRunSlots = 128;  // that one copy brings,
inline constexpr int kHaloSlots = 8;   // with this many more if it serves several taps

// Whether this GPU and this build have the instructions, and Passes::wgmma is on.
bool has_wgmma(const Lowering& lowering);

struct SlotGrid {
  int64_t batch = 0;
  Shape in;
  Extent out;
  Window window;
  int pitch = 0;          // slots in a line
  int taps_per_copy = 1;  // a filter's width, or 1

  // Of the forward pass or the weights' gradient. The input's gradient is a convolution of dy with
  // the mirrored filters. Empty if the copy engine cannot do it.
  static std::optional<SlotGrid> of(const ConvProblem& problem);

  int slots() const { return static_cast<int>(batch * out.height * pitch); }
  int copied_slots() const { return kRunSlots + (taps_per_copy > 1 ? kHaloSlots : 0); }

  CUtensorMap input_map(const void* x, int channels) const;
  CUtensorMap output_map(const void* y, int channels) const;  // zero in the dropped slots
};

// Its boxes are one tap of kTileChannels filters, over as many channels.
CUtensorMap filter_map(const void* w, int filters, int taps, int channels);

}  // namespace fastnet::cuda
