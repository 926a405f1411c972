// The result is tiny and the sum is very long, so every block takes a share of the pixels and
// leaves a partial result. A second kernel adds those up in a fixed order.

#include "fastnet/cuda/kernels/epilogue.h"
#include "fastnet/cuda/kernels/gemm.h"
#include "fastnet/cuda/kernels/mma.cuh"
#include "fastnet/cuda/kernels/outer_products.h"

namespace fastnet::cuda {
namespace {

// A block's tile has this many channels of the wider tensor and of the narrower. Its eight warps
// take 32 x 32 each.
constexpr int kWideChannels = 128;
constexpr int kNarrowChannels = 64;
constexpr int kStepPixels = 64;
constexpr int kOuterStages = 4;
constexpr int kWideBytes = kStepPixels * kWideChannels * 2;
constexpr int kOuterStageBytes = kWideBytes + kStepPixels * kNarrowChannels * 2;

struct Factor {
  const bf16* data;
  int channels;
  int step;  // between its channels in the result
};

struct WarpTile {
  int lane = threadIdx.x % 32;
  int wide = threadIdx.x / 32 % 4 * 32;  // its first channels within the block's tile
  int narrow = threadIdx.x / 128 * 32;
  float sums[2][4][4] = {};

  // The sum runs down the rows of both tiles, so both are transposed as they are loaded.
  __device__ __forceinline__ void add_step(uint32_t stage) {
#pragma unroll
    for (int pixel = 0; pixel < kStepPixels; pixel += 16) {
      uint32_t a[2][4];
      uint32_t b[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        load_fragments<true>(
            a[i], stage + swizzled<kWideChannels / kPack>(pixel + lane / 16 * 8 + lane % 8,
                                                          wide / kPack + i * 2 + lane / 8 % 2));
        load_fragments<true>(b[i], stage + kWideBytes +
                                       swizzled<kNarrowChannels / kPack>(
                                           pixel + lane % 16, narrow / kPack + i * 2 + lane / 16));
      }
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        const int j = e % 4;
        mma(sums[e / 4][j], a[e / 4], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    outer_products_kernel(Factor wide, Factor narrow, int pixels, float* partial) {
  extern __shared__ __align__(128) unsigned char shared[];
  const auto stages = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  const int wide_left = blockIdx.x * kWideChannels;
  const int narrow_left = blockIdx.y * kNarrowChannels;
  const int stride = gridDim.z * kStepPixels;

  int next = blockIdx.z * kStepPixels;
  const auto copy_next = [&](unsigned stage) {
    const uint32_t to = stages + stage % kOuterStages * kOuterStageBytes;
    if (next < pixels) {
      copy_tile<kStepPixels, kWideChannels / kPack>(to, wide.data, next, pixels, wide_left,
                                                    wide.channels);
      copy_tile<kStepPixels, kNarrowChannels / kPack>(to + kWideBytes, narrow.data, next, pixels,
                                                      narrow_left, narrow.channels);
      next += stride;
    }
    end_copy_group();
  };
#pragma unroll 1
  for (int stage = 0; stage < kOuterStages - 1; ++stage) copy_next(stage);

  WarpTile tile;
  const int first_wide = wide_left + tile.wide;
  const int first_narrow = narrow_left + tile.narrow;
  const bool inside = first_wide < wide.channels && first_narrow < narrow.channels;
  unsigned stage = 0;
  for (int top = blockIdx.z * kStepPixels; top < pixels; top += stride, ++stage) {
    wait_for_copies<kOuterStages - 2>();
    copy_next(stage + kOuterStages - 1);
    if (inside) tile.add_step(stages + stage % kOuterStages * kOuterStageBytes);
  }

  float* out = partial + int64_t{blockIdx.z} * wide.channels * narrow.channels;
#pragma unroll
  for (int e = 0; e < 32; ++e) {
    const int m = first_wide + e / 16 * 16 + e % 4 / 2 * 8 + tile.lane / 4;
    const int n = first_narrow + e / 4 % 4 * 8 + tile.lane % 4 * 2 + e % 2;
    if (m < wide.channels && n < narrow.channels) {
      out[m * wide.step + n * narrow.step] = tile.sums[e / 16][e / 4 % 4][e % 4];
    }
  }
}

Algorithm outer_products(int pixels, int xs, int ys, DType type, int multiprocessors) {
  constexpr int kLeastSteps = 4;  // for a block, which must also store its result
  dim3 grid(ceil_div(std::max(xs, ys), kWideChannels), ceil_div(std::min(xs, ys), kNarrowChannels));
  grid.z = std::clamp<int>(2 * multiprocessors / (grid.x * grid.y), 1,
                           ceil_div(pixels, kLeastSteps * kStepPixels));
  const auto run = [=](const Operands& o, cudaStream_t stream) {
    constexpr int kBytes = kOuterStages * kOuterStageBytes;
    const Factor x{static_cast<const bf16*>(o.a), xs, 1};
    const Factor y{static_cast<const bf16*>(o.b), ys, xs};
    auto* partial = static_cast<float*>(o.workspace);
    FASTNET_CUDA(cudaFuncSetAttribute(outer_products_kernel,
                                      cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
    outer_products_kernel<<<grid, kThreads, kBytes, stream>>>(xs > ys ? x : y, xs > ys ? y : x,
                                                              pixels, partial);
    launch_column_sums(partial, grid.z, xs * ys, o.out, type, stream);
  };
  return {"our outer products", sizeof(float) * grid.z * xs * ys, run};
}

}  // namespace

LibraryCall with_outer_products(const Lowering& lowering, LibraryCall call) {
  constexpr int64_t kMostMultipliesAnElement = 128;
  const ElementwiseEpilogue x = plain_epilogue(lowering, call.a);
  const int ys = lowering.shape(call.b).channels;
  if (x.type != DType::bf16 || x.columns % kPack != 0 || ys % kPack != 0 ||
      int64_t{x.columns} * ys > kMostMultipliesAnElement * (x.columns + ys)) {
    return call;
  }
  call.ours = {
      outer_products(x.rows, x.columns, ys, lowering.type(call.out), lowering.multiprocessors())};
  return call;
}

void add_outer_products(Lowering& lowering, const std::string& name, Value y, Value x, Value out) {
  const double flops = 2.0 * lowering.program[x].size() * lowering.shape(y).channels;
  const LibraryCall cublas = pixel_matmul(lowering, {Direction::weight_grad, x, out, y});
  add_library_call(lowering, Launch{.name = name, .flops = flops},
                   with_outer_products(lowering, cublas));
}

}  // namespace fastnet::cuda
