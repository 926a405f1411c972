#include "fastnet/cuda/compiler/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "fastnet/cuda/kernels/sizes.h"

namespace fastnet::cuda {
namespace {

using Kind = FusedLoop::Step::Kind;

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kLoadsInFlight = 4;     // for each thread: enough to hide the memory's latency
constexpr int64_t kFewRows = 2048;        // which one block totals faster than two kernels do
constexpr int64_t kMostBlocksPerSm = 12;  // whole waves, whether 1, 2, 3, 4 or 6 run at once

int pack_of(const FusedLoop& loop) {
  int64_t pack = std::gcd(loop.domain[3], kPack);
  for (const FusedLoop::Step& step : loop.steps) {
    if (step.kind != Kind::concat || step.extents[3] == 1) continue;
    for (const int input : step.inputs) pack = std::gcd(pack, loop.inputs[input].extents[3]);
  }
  return static_cast<int>(pack);
}

// Cuts a row into equal parts of at most `most` packs.
void set_width(Tiling& t, int64_t most) {
  t.across = ceil_div(t.packs, std::min<int64_t>(most, kThreads));
  t.width = ceil_div(t.packs, t.across);
  t.height = kThreads / t.width;
}

// A row within one warp if its registers allow, since then shuffles combine the channels.
void hold_whole_rows(Tiling& t) {
  t.width = std::min<int64_t>(kWarpThreads, std::bit_ceil(static_cast<uint64_t>(t.packs)));
  while (t.width < kThreads && t.packs > 4 * t.width) t.width *= 2;
  t.height = kThreads / t.width;
  t.packs_per_thread = ceil_div(t.packs, t.width);
}

// Narrower blocks are more, and taller.
void narrow_to_fill(Tiling& t, int64_t blocks) {
  int64_t columns = kWarpThreads * kPack;
  set_width(t, columns / t.pack);
  while (columns > 32 && t.segments * t.across < blocks && t.height < t.rows) {
    columns /= 2;
    set_width(t, columns / t.pack);
  }
}

int64_t chunks_to_fill(const Tiling& t, int64_t multiprocessors) {
  const int64_t per_chunk = t.segments * t.across;
  const int64_t worth_a_block = per_chunk * ceil_div(t.rows, t.height * kLoadsInFlight);
  int64_t blocks = std::min(worth_a_block, multiprocessors * kMostBlocksPerSm);
  if (blocks > multiprocessors) blocks -= blocks % multiprocessors;
  return std::clamp<int64_t>(blocks / per_chunk, 1, kFewRows);
}

}  // namespace

Tiling tile(const FusedLoop& loop, int multiprocessors) {
  Tiling t{.pack = pack_of(loop)};
  t.packs = loop.domain[3] / t.pack;
  const auto total = std::ranges::find_if(
      loop.stores, [](const FusedLoop::Store& store) { return store.total.has_value(); });
  const bool totals = total != loop.stores.end();
  for (size_t axis = 0; axis < t.along.size(); ++axis) {
    t.along[axis] = !totals || total->output.extents[axis] == 1;
    (t.along[axis] ? t.rows : t.segments) *= loop.domain[axis];
  }

  const bool whole_rows = std::ranges::count(loop.steps, Kind::reduce, &FusedLoop::Step::kind) > 0;
  const bool one_chunk = totals && !whole_rows && t.rows <= kFewRows;
  if (whole_rows) {
    hold_whole_rows(t);
  } else if (one_chunk) {
    narrow_to_fill(t, int64_t{4} * multiprocessors);
  } else {
    set_width(t, totals ? 2 * kWarpThreads : kThreads);
  }

  const int64_t streams = std::ranges::count_if(loop.steps, [&](const FusedLoop::Step& step) {
    return !step.inputs.empty() && step.extents == loop.domain;
  });
  t.unroll = ceil_div(kLoadsInFlight, t.packs_per_thread * std::max<int64_t>(streams, 1));
  if (totals) {
    const int64_t chunks = one_chunk ? 1 : chunks_to_fill(t, multiprocessors);
    t.rows_per_thread = ceil_div(t.rows, chunks * t.height);
  } else {
    // A small tensor has too few rows to give a thread several and still fill the GPU.
    const int64_t spare = t.rows * t.across / (t.height * multiprocessors * kMostBlocksPerSm);
    t.rows_per_thread = std::clamp<int64_t>(spare, 1, t.unroll);
  }
  t.unroll = std::min(t.unroll, t.rows_per_thread);
  t.chunks = ceil_div(t.rows, t.rows_per_thread * t.height);
  return t;
}

}  // namespace fastnet::cuda
