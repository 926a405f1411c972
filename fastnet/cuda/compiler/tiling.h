#pragma once

// How a generated kernel's threads cover its FusedLoop.
//
// A *row* is the channels of one pixel, cut into packs that a thread loads at once. The rows that
// add to the same totals form a *segment*; without totals there is one. A block takes some columns
// of one *chunk* of a segment's rows.

#include <array>

#include "fastnet/graph/passes/loop.h"

namespace fastnet::cuda {

struct Tiling {
  std::array<bool, 3> along{true, true, true};  // whether a segment runs along N, H and W
  int64_t segments = 1;
  int64_t rows = 1;   // of a segment
  int64_t packs = 1;  // of a row
  int pack = 1;       // elements

  int64_t width = 1;  // a block is width x height threads
  int64_t height = 1;
  int64_t packs_per_thread = 1;
  int64_t rows_per_thread = 1;
  int64_t unroll = 1;  // how many of its rows a thread loads before it waits for the first
  int64_t across = 1;  // blocks for each row
  int64_t chunks = 1;  // with more than one, a second kernel adds up their totals

  int64_t threads() const { return width * height; }
  int64_t blocks() const { return segments * chunks * across; }
};

Tiling tile(const FusedLoop& loop, int multiprocessors);

}  // namespace fastnet::cuda
