#pragma once

// The one kernel behind every memory-bound task.
//
// It sees a tensor as a matrix with a row per pixel and a column per channel. A thread keeps the
// same few columns as it moves down the rows, so it can total a bias gradient in registers. For
// each it asks a *source* for the values, and passes them through the task's *epilogue* to memory.
// Fusing ops means composing their functors.

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/epilogue.h"
#include "fastnet/graph/dropout.h"

namespace fastnet::cuda {

// A ElementwiseEpilogue with its addresses, applied to `Source`. It is itself a source.
template <class T, class Source>
struct WithEpilogue {
  static constexpr int N = Source::N;

  Source source;
  int columns;
  Divisor rows_per_example;
  AnyTensor bias;
  const T* relu_output;
  float relu_output_floor;
  op::Dropout dropout;
  const StepInput* input;
  const Sample* samples;
  float floor;
  T* out;

  WithEpilogue(const Source& from, const ElementwiseEpilogue& epilogue, const Context& c)
      : source(from),
        columns(epilogue.columns),
        rows_per_example(epilogue.rows_per_example),
        bias{c.at(epilogue.bias), epilogue.bias_type},
        relu_output(c.at<T>(epilogue.relu_output)),
        relu_output_floor(epilogue.relu_output_floor),
        dropout(epilogue.dropout),
        input(c.input),
        samples(c.samples),
        floor(epilogue.floor),
        out(c.at<T>(epilogue.out)) {}

  // A thread past the matrix's edge is not `live`. It is given the nearest place inside and must
  // store nothing, but runs all the same, because some sources synchronise the block.
  __device__ __forceinline__ Floats<N> operator()(int row, int column, bool live) const {
    const int64_t index = int64_t{row} * columns + column;
    Floats<N> y;  // asked for first, so that it arrives while the source works
    if (relu_output != nullptr) y = load<N>(relu_output + index);

    Floats<N> x = source(row, column, live);
    if (bias) {
      const Floats<N> b = bias.pack<N>(column);
      for (int i = 0; i < N; ++i) x[i] += b[i];
    }
    if (relu_output != nullptr) {
      for (int i = 0; i < N; ++i) x[i] = y[i] > relu_output_floor ? x[i] : 0;
    }
    if (dropout.keep < 1 || dropout.scale != 1) drop(x, row, column);
    if (floor > kNoFloor) {
      for (int i = 0; i < N; ++i) x[i] = x[i] < floor ? floor : x[i];  // lets NaN through
    }
    if (live && out != nullptr) store(out + index, x);
    return x;
  }

  __device__ __forceinline__ void drop(Floats<N>& x, int row, int column) const {
    const auto [example, pixel] = rows_per_example.divide(row);
    const uint64_t key = dropout_key(input->batch.key, samples[example].id, dropout.salt);
    // Written as a multiple of N, so that the compiler shares hashes within the pack.
    const uint64_t first = (uint64_t(pixel) * columns + column) / N * N;
    for (int i = 0; i < N; ++i) {
      x[i] = dropout_keeps(key, first + i, dropout.keep) ? x[i] * dropout.scale : 0;
    }
  }
};

// The source that only reads a tensor.
template <class T, int kN>
struct Read {
  static constexpr int N = kN;
  const T* x;
  int columns;

  __device__ Floats<N> operator()(int row, int column, bool /*live*/) const {
    return load<N>(x + int64_t{row} * columns + column);
  }
};

// If there are `totals`, each row of the grid leaves its column totals in its own row of them.
template <class Source>
__global__ void __launch_bounds__(kThreads, kElementwiseBlocksPerSm)
    elementwise_kernel(const __grid_constant__ Source source, int rows, int columns,
                       AnyTensor totals) {
  constexpr int N = Source::N;
  const int column = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  Floats<N> total;
  for (int first = blockIdx.y * blockDim.y; first < rows; first += gridDim.y * blockDim.y) {
    const int row = first + threadIdx.y;
    const bool live = row < rows && column < columns;
    const Floats<N> x = source(min(row, rows - 1), min(column, columns - N), live);
    for (int i = 0; i < N; ++i) total[i] += live ? x[i] : 0;
  }
  if (!totals) return;

  __shared__ __align__(16) float block_totals[kThreads * N];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int width = blockDim.x * N;
  store(block_totals + thread * N, total);
  __syncthreads();
  for (int i = thread; i < width && blockIdx.x * width + i < columns;
       i += blockDim.x * blockDim.y) {
    float sum = 0;
    for (int y = 0; y < blockDim.y; ++y) sum += block_totals[y * width + i];
    totals.set(int64_t{blockIdx.y} * columns + blockIdx.x * width + i, sum);
  }
}

// Launches `source` with `epilogue` behind it, as planned by add_elementwise().
template <class T, class Source>
void launch_elementwise(const Source& source, const ElementwiseEpilogue& epilogue,
                        const Context& c) {
  elementwise_kernel<<<epilogue.grid, epilogue.block, 0, c.stream>>>(
      WithEpilogue<T, Source>(source, epilogue, c), epilogue.rows, epilogue.columns,
      {c.at(epilogue.totals), epilogue.totals_type});
}

template <class T, int kN>
struct PackOf {
  using Type = T;
  static constexpr int N = kN;
};

// Calls `body` with the PackOf that suits the epilogue's matrix.
template <class Body>
void with_pack(const ElementwiseEpilogue& epilogue, Body body) {
  with_type(epilogue.type, [&]<class T>(T) {
    epilogue.columns % kPack == 0 ? body(PackOf<T, kPack>{}) : body(PackOf<T, 1>{});
  });
}

}  // namespace fastnet::cuda
