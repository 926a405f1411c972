// The step's last work: the gradient's squared norm and the sums of the scores.

#include <algorithm>

#include "fastnet/cuda/compiler/lowering.h"
#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {
namespace {

// A block's share of the gradient. The gaps behind parameters hold zeros, so it is whole packs.
struct Piece {
  AnyTensor gradient;
  int packs;
  float weight;  // 0 for observed state, which counts only if it is not finite
};
constexpr int64_t kPieceSize = kThreads * kPack * 8;

struct PartialSums {
  const float* squares;  // one per piece
  int pieces;
  unsigned* blocks_done;
  float* squared_norm;
  const Score* scores[kMaxCosts];
  int costs;
  int rows;
  const StepInput* input;
};

__device__ void sum_squares(const Piece& piece, float* out) {
  Floats<kPack> sums;
#pragma unroll 4
  for (int pack = threadIdx.x; pack < piece.packs; pack += kThreads) {
    const Floats<kPack> g = piece.gradient.pack<kPack>(pack * kPack);
    for (int i = 0; i < kPack; ++i) sums[i] += piece.weight * g[i] * g[i];
  }
  const float total = block_sum(kThreads, [&](int) {
    float sum = 0;
    for (int i = 0; i < kPack; ++i) sum += sums[i];
    return sum;
  });
  if (threadIdx.x == 0) *out = total;
}

__global__ void squares_kernel(const Piece* pieces, float* squares) {
  sum_squares(pieces[blockIdx.x], squares + blockIdx.x);
}

// The first blocks take a piece each, and the last of them to finish adds up all the pieces.
// Each later block sums one cost's scores.
__global__ void report_kernel(const Piece* pieces, int piece_blocks, float* squares,
                              const __grid_constant__ PartialSums t) {
  if (const int cost = blockIdx.x - piece_blocks; cost >= 0) {
    const Score* s = t.scores[cost];
    const Score sum{block_sum(t.rows, [&](int i) { return s[i].loss; }),
                    block_sum(t.rows, [&](int i) { return s[i].errors; }),
                    block_sum(t.rows, [&](int i) { return s[i].top5_errors; }),
                    block_sum(t.rows, [&](int i) { return s[i].topk_errors; })};
    if (threadIdx.x == 0) t.input->report->scores[cost] = sum;
    return;
  }
  sum_squares(pieces[blockIdx.x], squares + blockIdx.x);
  __threadfence();
  // atomicInc wraps to zero, ready for the next step.
  const bool last =
      threadIdx.x == 0 && atomicInc(t.blocks_done, piece_blocks - 1) == piece_blocks - 1;
  if (__syncthreads_or(last) == 0) return;
  __threadfence();
  const float total = block_sum(t.pieces, [&](int i) { return __ldcg(t.squares + i); });
  if (threadIdx.x == 0) t.input->report->squared_norm = *t.squared_norm = total;
}

void append_pieces(const Lowering& lowering, Value gradient, std::vector<Piece>& pieces) {
  const ParamLayout& layout = lowering.program.params;
  const ParamInfo& param = layout.params()[lowering.program[gradient].param];
  for (int64_t start = 0; start < param.size(); start += kPieceSize) {
    auto* data = static_cast<std::byte*>(lowering.options.gradient) +
                 layout.byte_offset(param.offset + start, lowering.compute_type());
    const int64_t size = std::min(kPieceSize, param.size() - start);
    pieces.push_back({{data, lowering.type(gradient)},
                      static_cast<int>(ceil_div<int64_t>(size, kPack)),
                      param.is_state ? 0.0F : 1.0F});
  }
}

}  // namespace

const float* lower_report(Lowering& lowering) {
  // A large gradient is squared as soon as it exists, beside the backward pass.
  constexpr int64_t kLarge = 1 << 20;
  struct Early {
    Value gradient;
    size_t after;  // the launch that writes it
    size_t first;
    size_t count;
  };
  std::vector<Early> early;
  std::vector<Piece> pieces;
  std::vector<Value> reads;
  for (size_t i = 0; i < lowering.launches.size(); ++i) {
    for (const Value y : lowering.launches[i].writes) {
      if (lowering.program[y].home != Tensor::Home::gradient) continue;
      if (lowering.program[y].size() < kLarge) {
        reads.push_back(y);
        continue;
      }
      const size_t first = pieces.size();
      append_pieces(lowering, y, pieces);
      early.push_back({y, i, first, pieces.size() - first});
    }
  }
  const size_t first_late = pieces.size();
  for (const Value y : reads) append_pieces(lowering, y, pieces);
  if (pieces.size() == first_late) pieces.push_back({});  // some block must do the adding up

  const Piece* on_device = lowering.constant(pieces);
  const Value squares = lowering.floats(pieces.size());
  for (auto e = early.rbegin(); e != early.rend(); ++e) {
    const auto run = [=, first = e->first, count = e->count](const Context& c) {
      squares_kernel<<<count, kThreads, 0, c.stream>>>(on_device + first,
                                                       c.at<float>(squares) + first);
    };
    const std::string& name =
        lowering.program.params.params()[lowering.program[e->gradient].param].name;
    lowering.launches.insert(
        lowering.launches.begin() + e->after + 1,
        {name + ": squared norm", Lane::chores, {e->gradient}, {squares}, run});
  }

  const PartialSums totals{.pieces = static_cast<int>(pieces.size()),
                           .blocks_done = lowering.constant(std::vector<unsigned>(1)),
                           .squared_norm = lowering.constant(std::vector<float>(1)),
                           .costs = static_cast<int>(lowering.program.costs.size()),
                           .rows = lowering.program.batch_size};
  for (const CostInfo& cost : lowering.program.costs) reads.push_back(cost.scores);
  const auto run = [=, costs = lowering.program.costs](const Context& c) {
    PartialSums t = totals;
    t.squares = c.at<float>(squares);
    t.input = c.input;
    for (int i = 0; i < t.costs; ++i) t.scores[i] = c.at<Score>(costs[i].scores);
    const int piece_blocks = t.pieces - static_cast<int>(first_late);
    report_kernel<<<piece_blocks + t.costs, kThreads, 0, c.stream>>>(
        on_device + first_late, piece_blocks, c.at<float>(squares) + first_late, t);
  };
  lowering.add({"report", Lane::main, reads, {squares}, run});
  return totals.squared_norm;
}

}  // namespace fastnet::cuda
