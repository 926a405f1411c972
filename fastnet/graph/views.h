#pragma once

// Rearrangements of each example's elements. Each is one op::Copy, which a general op that reads
// the result absorbs, so that nothing is copied. Graph::concat() joins channels.

#include "fastnet/graph/array.h"

namespace fastnet::nn {

// The general form. The result has shape `out`.
Array strided_copy(const Array& x, op::Copy copy, Shape out);

// The same elements in the same order in memory, where the channel varies fastest.
Array view(const Array& x, Shape out);
// The box of shape `size` that starts at channel, row and column `start`.
Array slice(const Array& x, Shape start, Shape size);
// Zeros of shape `out`, with x placed at channel, row and column `start`.
Array pad(const Array& x, Shape start, Shape out);
// Swaps two of height, width and channels.
Array transpose(const Array& x, Axes a, Axes b);
// Repeats each pixel `down` x `across` times.
Array upsample_nearest(const Array& x, int down, int across);
// Channel i of group g becomes channel i * groups + g (ShuffleNet: Zhang et al., 2018).
Array channel_shuffle(const Array& x, int groups);

}  // namespace fastnet::nn
