#pragma once

// A column reduction, for work with constants and totals per column, such as a batch norm. Unlike
// elementwise.cuh it keeps those constants in registers, and fetches several rows before it uses
// any.

#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {

// Two totals for each of N columns.
template <int N>
struct PartialSums {
  Floats<N> first;
  Floats<N> second;
};

struct ColumnGrid {
  int rows;
  int columns;
  dim3 grid;
  dim3 block;

  ColumnGrid(int row_count, int column_count, int multiprocessors)
      : rows(row_count), columns(column_count) {
    constexpr int kWidest = 32;  // narrow blocks leave fewer partial totals
    constexpr int kBlocksPerSm = 4;
    constexpr int kLeastTurns = 4;
    const int packs = columns % kPack == 0 ? columns / kPack : columns;
    grid.x = ceil_div(packs, kWidest);
    // Blocks of even width, so that the last is not nearly idle.
    const int width = grid.x == 1 ? packs : round_up(ceil_div<int>(packs, grid.x), 4);
    block = dim3(width, kThreads / width);
    grid.y = std::min(ceil_div<int>(rows, block.y * kLeastTurns),
                      std::max<int>(multiprocessors * kBlocksPerSm / grid.x, 1));
  }

  int64_t partial_count() const { return int64_t{grid.y} * columns * 2; }
};

// Adds up the totals of a block whose threads lie across columns in x, and leaves them in row
// blockIdx.y of `partial`. Every thread must call it. `shared` has room for N pairs a thread.
template <int N>
__device__ void store_block_totals(const PartialSums<N>& totals, float2* shared, int columns,
                                   float2* partial) {
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int width = blockDim.x * N;
  for (int i = 0; i < N; ++i) shared[thread * N + i] = {totals.first[i], totals.second[i]};
  __syncthreads();
  if (thread >= width || blockIdx.x * width + thread >= columns) return;
  float2 sum{};
  for (int y = 0; y < blockDim.y; ++y) {
    sum.x += shared[y * width + thread].x;
    sum.y += shared[y * width + thread].y;
  }
  partial[int64_t{blockIdx.y} * columns + blockIdx.x * width + thread] = sum;
}

template <class Body, class Constants>
__device__ __forceinline__ auto fetch_row(const Body& body, const Constants& constants, int row,
                                          int64_t index) {
  if constexpr (requires { body.fetch(index); }) {
    return body.fetch(index);
  } else {
    return body.fetch(constants, row, index);
  }
}

// For its columns, a thread calls body.start(column) once, and for each row body.fetch(index) or
// body.fetch(constants, row, index), and then body.use(constants, fetched, row, index, totals).
// A body with totals goes from the last row to the first, and one without goes back again: each
// then starts on the rows that the kernel before it left in the cache.
template <class Body>
__global__ void __launch_bounds__(kThreads, 2)
    column_reduction_kernel(const __grid_constant__ Body body, int rows, int columns,
                            float2* partial) {
  constexpr int N = Body::N;
  const int column = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  PartialSums<N> totals;
  if (column < columns) {
    const auto constants = body.start(column);
    const auto row_at = [&](int turn) { return partial != nullptr ? rows - 1 - turn : turn; };
    const int step = gridDim.y * blockDim.y;
    for (int first = blockIdx.y * blockDim.y + threadIdx.y; first < rows;
         first += step * Body::kAtOnce) {
      decltype(fetch_row(body, constants, 0, 0)) fetched[Body::kAtOnce];
#pragma unroll
      for (int k = 0; k < Body::kAtOnce; ++k) {
        const int row = row_at(min(first + k * step, rows - 1));
        fetched[k] = fetch_row(body, constants, row, int64_t{row} * columns + column);
      }
#pragma unroll
      for (int k = 0; k < Body::kAtOnce; ++k) {
        const int row = row_at(first + k * step);
        if (first + k * step < rows)
          body.use(constants, fetched[k], row, int64_t{row} * columns + column, totals);
      }
    }
  }
  __shared__ float2 shared[kThreads * N];
  if (partial != nullptr) store_block_totals(totals, shared, columns, partial);
}

// The sums of a column's partial totals, for every lane of the calling warp.
__device__ inline float2 warp_totals(const float2* partial, int parts, int columns, int column) {
  float2 sum{};
#pragma unroll 8
  for (int part = threadIdx.x % 32; part < parts; part += 32) {
    const float2 value = partial[int64_t{part} * columns + column];
    sum.x += value.x;
    sum.y += value.y;
  }
  for (int offset = 16; offset > 0; offset /= 2) {
    sum.x += __shfl_xor_sync(~0U, sum.x, offset);
    sum.y += __shfl_xor_sync(~0U, sum.y, offset);
  }
  return sum;
}

// Adds up a column's partial totals, and calls finish(column, first, second). A warp per column.
template <class Finish>
__global__ void finish_reduction_kernel(const float2* partial, int parts, int columns,
                                        Finish finish) {
  const int column = blockIdx.x * blockDim.y + threadIdx.y;
  if (column >= columns) return;
  const float2 sum = warp_totals(partial, parts, columns, column);
  if (threadIdx.x == 0) finish(column, sum.x, sum.y);
}

template <class Body>
void map_columns(const ColumnGrid& g, const Body& body, cudaStream_t stream) {
  column_reduction_kernel<<<g.grid, g.block, 0, stream>>>(body, g.rows, g.columns, nullptr);
}

// `partial` has room for g.partial_count() floats.
template <class Body>
void sum_columns(const ColumnGrid& g, const Body& body, float2* partial, cudaStream_t stream) {
  column_reduction_kernel<<<g.grid, g.block, 0, stream>>>(body, g.rows, g.columns, partial);
}

template <class Finish>
void finish_columns(const float2* partial, int64_t parts, int columns, Finish finish,
                    cudaStream_t stream) {
  constexpr int kWarps = 4;
  finish_reduction_kernel<<<ceil_div(columns, kWarps), dim3(32, kWarps), 0, stream>>>(
      partial, static_cast<int>(parts), columns, finish);
}

template <class Body, class Finish>
void reduce_columns(const ColumnGrid& g, const Body& body, Finish finish, float2* partial,
                    cudaStream_t stream) {
  sum_columns(g, body, partial, stream);
  finish_columns(partial, g.grid.y, g.columns, finish, stream);
}

}  // namespace fastnet::cuda
