// An epilogue with no source, for the chains that are not generated: those with dropout, or with a
// bias that does not broadcast.

#include <array>

#include "fastnet/cuda/kernels/elementwise.cuh"

namespace fastnet::cuda {
namespace {

void run_tail(Value x, const ElementwiseEpilogue& epilogue, const Context& c) {
  with_pack(epilogue, [&]<class T, int N>(PackOf<T, N>) {
    launch_elementwise<T>(Read<T, N>{c.at<T>(x), epilogue.columns}, epilogue, c);
  });
}

constexpr int kSumColumns = 8;
constexpr int kSumRows = kThreads / kSumColumns;

__global__ void column_sums(const float* partial, int rows, int columns, AnyTensor totals) {
  __shared__ float sums[kSumRows][kSumColumns];
  const int column = blockIdx.x * kSumColumns + threadIdx.x;
  float sum = 0;
  if (column < columns) {
#pragma unroll 8
    for (int row = threadIdx.y; row < rows; row += kSumRows) {
      sum += partial[int64_t{row} * columns + column];
    }
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || column >= columns) return;
  for (int row = 1; row < kSumRows; ++row) sum += sums[row][threadIdx.x];
  totals.set(column, sum);
}

constexpr int kFewRows = 40;
constexpr int kManyColumns = 1 << 14;
constexpr int kColumnsAtOnce = 4;

// With few rows and many columns, the GPU is full even if a thread adds up several columns alone.
void sum_wide_columns(const float* partial, int rows, int columns, bf16* totals,
                      cudaStream_t stream) {
  each(columns / kColumnsAtOnce, stream, [=] __device__(int64_t i) {
    Floats<kColumnsAtOnce> sums;
#pragma unroll 8
    for (int row = 0; row < rows; ++row) {
      const auto values =
          load<kColumnsAtOnce>(partial + int64_t{row} * columns + i * kColumnsAtOnce);
      for (int k = 0; k < kColumnsAtOnce; ++k) sums[k] += values[k];
    }
    store(totals + i * kColumnsAtOnce, sums);
  });
}

}  // namespace

void lower_epilogue(Lowering& lowering, const Task& task) {
  add_elementwise(lowering, task, make_epilogue(lowering, task, task.ops), false,
                  [x = task.ops[0].inputs[0]](const ElementwiseEpilogue& epilogue,
                                              const Context& c) { run_tail(x, epilogue, c); });
}

void launch_column_sums(const float* partial, int rows, int columns, void* totals, DType type,
                        cudaStream_t stream) {
  if (rows <= kFewRows && columns >= kManyColumns && columns % kColumnsAtOnce == 0 &&
      type == DType::bf16) {
    return sum_wide_columns(partial, rows, columns, static_cast<bf16*>(totals), stream);
  }
  column_sums<<<ceil_div(columns, kSumColumns), dim3(kSumColumns, kSumRows), 0, stream>>>(
      partial, rows, columns, {totals, type});
}

void launch_bias_in_place(ElementwiseEpilogue epilogue, void* y, void* bias, cudaStream_t stream) {
  const std::array addresses{y, bias};
  epilogue.out = {0};
  epilogue.bias = {1};
  run_tail(epilogue.out, epilogue, {.addresses = addresses, .stream = stream});
}

}  // namespace fastnet::cuda
