#pragma once

// A matrix product on tensor cores (sm_80's mma.sync) that hands its result to a sink. It is meant
// for shallow products, which wait for memory: the libraries' kernels do more arithmetic a second,
// but would store the result for another pass to read.
//
// A block keeps kColumns columns and moves down the rows, a tile of kTileRows at a time. Operands
// arrive by cp.async, kStages - 1 steps ahead, also while the tile before is in the sink.

#include "fastnet/cuda/kernels/gemm_term.cuh"
#include "fastnet/cuda/kernels/mma.cuh"
#include "fastnet/cuda/kernels/norm_sinks.cuh"

namespace fastnet::cuda {

inline constexpr int kTileRows = 128;
inline constexpr int kStepDepth = 32;
inline constexpr int kStages = 4;

template <int kColumns, bool kGradient>
struct ProductTile {
  static constexpr int kWarpsAcross = kColumns / 32;
  static constexpr int kFragmentsDown = kTileRows / 16 / (kThreads / 32 / kWarpsAcross);
  static constexpr int kBytesOfA = kTileRows * kStepDepth * 2;
  static constexpr int kStageBytes = kBytesOfA + kColumns * kStepDepth * 2;
  static constexpr int kResultPitch = kColumns + kPack;
  static constexpr int kSharedBytes = kStages * kStageBytes + kTileRows * kResultPitch * 2;

  float sums[kFragmentsDown][4][4] = {};

  __device__ static int thread() { return threadIdx.y * (kColumns / kPack) + threadIdx.x; }
  __device__ static int warp_row() { return thread() / 32 / kWarpsAcross * kFragmentsDown * 16; }
  __device__ static int warp_column() { return thread() / 32 % kWarpsAcross * 32; }

  __device__ static void copy_step(const GemmArguments& p, const GemmTerm& term, int top, int start,
                                   uint32_t stage) {
    const int left = blockIdx.x * kColumns;
    copy_tile<kTileRows, 4>(stage, term.x, top, p.rows, start, term.depth);
    if constexpr (kGradient) {
      copy_tile<kStepDepth, kColumns / kPack>(stage + kBytesOfA, term.w, start, term.depth, left,
                                              p.columns);
    } else {
      copy_tile<kColumns, 4>(stage + kBytesOfA, term.w, left, p.columns, start, term.depth);
    }
  }

  __device__ __forceinline__ void add_step(uint32_t stage) {
    const int lane = thread() % 32;
#pragma unroll
    for (int half = 0; half < kStepDepth / 16; ++half) {
      uint32_t b[2][4];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int column = warp_column() + j * 16 + lane / 16 * 8;
        const uint32_t place =
            kGradient ? swizzled<kColumns / kPack>(half * 16 + lane % 16, column / kPack)
                      : swizzled<4>(column + lane % 8, half * 2 + lane / 8 % 2);
        load_fragments<kGradient>(b[j], stage + kBytesOfA + place);
      }
#pragma unroll
      for (int i = 0; i < kFragmentsDown; ++i) {
        uint32_t a[4];
        load_fragments<false>(
            a, stage + swizzled<4>(warp_row() + i * 16 + lane % 16, half * 2 + lane / 16));
#pragma unroll
        for (int j = 0; j < 4; ++j)
          mma(sums[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  // Rounds the tile into shared memory, where each thread can take whole packs.
  __device__ __forceinline__ void store_result(const GemmArguments& p, int top,
                                               bf16* result) const {
    const int biased_rows = kGradient && p.ending.bias ? p.ending.real_rows() - top : 0;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int column = warp_column() + j * 8 + thread() % 4 * 2;
      const int whole_column = blockIdx.x * kColumns + column;
      Floats<2> bias;
      if (biased_rows > 0 && whole_column < p.columns) bias = p.ending.bias.pack<2>(whole_column);
#pragma unroll
      for (int i = 0; i < 2 * kFragmentsDown; ++i) {
        const int row = warp_row() + i * 8 + thread() % 32 / 4;
        Floats<2> pair{{sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]}};
        if (kGradient && row < biased_rows) pair = {{pair[0] + bias[0], pair[1] + bias[1]}};
        store(result + row * kResultPitch + column, pair);
      }
    }
  }
};

// The sink's loads would otherwise be under way for only a part of the time.
template <int kColumns, class Sink>
__device__ __forceinline__ void prefetch_tile(const GemmArguments& p, const Sink& sink, int top) {
  constexpr int kPacksAtOnce = 4;
  constexpr int kRowStep = kThreads / (kColumns / kPack);
  const int column = blockIdx.x * kColumns + threadIdx.x * kPack;
  if (column >= p.columns) return;
  const int first = top + threadIdx.x % kPacksAtOnce * kRowStep + threadIdx.y;
#pragma unroll
  for (int k = 0; k < kTileRows; k += kPacksAtOnce * kRowStep) {
    const int row = min(first + k, p.rows - 1);
    sink.prefetch(row, column, int64_t{row} * p.columns + column);
  }
}

template <int kColumns, class Sink>
__device__ __forceinline__ void sink_tile(const GemmArguments& p, const Sink& sink, int top,
                                          const bf16* result, PartialSums<kPack>& totals) {
  constexpr int kAtOnce = 4;
  constexpr int kRowStep = kThreads / (kColumns / kPack);
  const int column = blockIdx.x * kColumns + threadIdx.x * kPack;
  if (column >= p.columns) return;
  const auto constants = sink.start(column);
#pragma unroll 1
  for (int first = threadIdx.y; first < kTileRows; first += kAtOnce * kRowStep) {
    decltype(sink.fetch(constants, 0, 0)) inputs[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int row = min(top + first + k * kRowStep, p.rows - 1);
      inputs[k] = sink.fetch(constants, row, int64_t{row} * p.columns + column);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int within = first + k * kRowStep;
      const int row = top + within;
      if (row >= p.rows) break;
      sink.use(constants, load<kPack>(result + within * (kColumns + kPack) + threadIdx.x * kPack),
               inputs[k], row, int64_t{row} * p.columns + column, totals);
    }
  }
}

template <int kColumns, bool kGradient, class Sink>
__global__ void __launch_bounds__(kThreads, 2)
    product_kernel(const __grid_constant__ GemmArguments p, const __grid_constant__ Sink sink) {
  float2* const partial = p.partial;
  using Tile = ProductTile<kColumns, kGradient>;
  extern __shared__ __align__(128) unsigned char shared[];
  const auto stages = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  bf16* result = reinterpret_cast<bf16*>(shared + kStages * Tile::kStageBytes);
  const int first_steps = ceil_div(p.first.depth, kStepDepth);
  const int steps = first_steps + ceil_div(p.second.depth, kStepDepth);

  // As in column_reduction_kernel, a pass with totals goes from the last row to the first.
  const int tiles = ceil_div(p.rows, kTileRows);
  const auto top_of = [&](int turn) {
    return (partial != nullptr ? tiles - 1 - turn : turn) * kTileRows;
  };

  int next_turn = blockIdx.y;
  int next_step = 0;
  const auto copy_next = [&](int stage) {
    if (next_turn < tiles) {
      const bool second = next_step >= first_steps;
      Tile::copy_step(p, second ? p.second : p.first, top_of(next_turn),
                      (next_step - (second ? first_steps : 0)) * kStepDepth,
                      stages + stage * Tile::kStageBytes);
      if (++next_step == steps) {
        next_step = 0;
        next_turn += gridDim.y;
      }
    }
    end_copy_group();
  };
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) copy_next(stage);

  PartialSums<kPack> totals;
  unsigned stage = 0;
  for (int turn = blockIdx.y; turn < tiles; turn += gridDim.y) {
    prefetch_tile<kColumns>(p, sink, top_of(turn));
    Tile tile;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, stage = (stage + 1) % kStages) {
      wait_for_copies<kStages - 2>();  // this stage has arrived, and the one before has been used
      copy_next((stage + kStages - 1) % kStages);
      tile.add_step(stages + stage * Tile::kStageBytes);
    }
    tile.store_result(p, top_of(turn), result);
    __syncthreads();
    sink_tile<kColumns>(p, sink, top_of(turn), result, totals);
  }
  // No copy is under way, so the stages are free.
  if (partial != nullptr) {
    store_block_totals(totals, reinterpret_cast<float2*>(shared), p.columns, partial);
  }
}

// The grid serves column_reduction_kernel too, so that either kernel leaves the same partial sums.
inline ColumnGrid product_grid(int rows, int columns, int multiprocessors) {
  const int width = round_up(columns, 64) < round_up(columns, 128) ? 64 : 128;
  ColumnGrid g(rows, columns, multiprocessors);
  g.block = dim3(width / kPack, kThreads / (width / kPack));
  g.grid.x = ceil_div(columns, width);
  g.grid.y = std::clamp<int>(2 * multiprocessors / g.grid.x, 1, ceil_div(rows, kTileRows));
  return g;
}

template <bool kGradient, class Sink>
void launch_product(const ColumnGrid& g, const GemmArguments& product, const Sink& sink,
                    cudaStream_t stream) {
  const bool narrow = g.block.x * kPack == 64;
  const auto kernel =
      narrow ? product_kernel<64, kGradient, Sink> : product_kernel<128, kGradient, Sink>;
  const int bytes =
      narrow ? ProductTile<64, kGradient>::kSharedBytes : ProductTile<128, kGradient>::kSharedBytes;
  FASTNET_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  kernel<<<g.grid, g.block, bytes, stream>>>(product, sink);
}

}  // namespace fastnet::cuda
