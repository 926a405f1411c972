#include "fastnet/cuda/kernels/depthwise.cuh"

namespace fastnet::cuda {
namespace {

// Leaves the block's share of dw in row blockIdx.y of `partial`, a row of taps at a time.
template <int K>
__device__ __forceinline__ void store_block_filters(const Pair (&dw)[K][K], int channels,
                                                    float* partial) {
  __shared__ float shared[kDepthwiseThreads * 2 * K];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int width = blockDim.x * 2 * K;
#pragma unroll
  for (int u = 0; u < K; ++u) {
#pragma unroll
    for (int e = 0; e < 2 * K; ++e) shared[thread * 2 * K + e] = dw[u][e % K][e / K];
    __syncthreads();
    for (int i = thread; i < width; i += blockDim.x * blockDim.y) {
      const int channel = blockIdx.x * blockDim.x * 2 + i / K;
      if (channel >= channels) break;
      float sum = 0;
      for (int y = 0; y < blockDim.y; ++y) sum += shared[y * width + i];
      partial[((int64_t{blockIdx.y} * channels + channel) * K + u) * K + i % K] = sum;
    }
    __syncthreads();
  }
}

// It moves as the forward pass does, with the open rows of dy in place of the sums.
template <int K, int S>
__global__ void __launch_bounds__(kDepthwiseThreads, depthwise_blocks_per_sm(K, S))
    wgrad_kernel(const __grid_constant__ DepthwiseTiles t,
                 const __grid_constant__ DepthwiseInput input, const bf16* dy, float* partial) {
  constexpr int kOpen = ceil_div(K, S);
  const int channel = first_channel();
  Pair dw[K][K];
  if (channel < t.x.channels) {
    const Affine<2> affine = input.start(channel);
    for_each_tile(t, [&](const Tile& tile) {
      InputRows<K, S> x(t, input.x, tile, channel);
      const Strip<kStrip> strip(dy, t.y, tile.example, channel, tile.left, tile.top, tile.bottom);
      Line<kStrip> next = strip.fetch(tile.top);
      Floats<2 * kStrip> open[kOpen];
      for (int row = tile.top; row < tile.bottom + kOpen - 1; ++row) {
#pragma unroll
        for (int a = kOpen - 1; a > 0; --a) open[a] = open[a - 1];
        open[0] = next.floats();
        next = strip.fetch(row + 1);
        x.step(input, affine, [&](int u, int a, const auto& values) {
#pragma unroll
          for (int e = 0; e < 2 * kStrip; ++e) {
#pragma unroll
            for (int v = 0; v < K; ++v) {
              dw[u][v][e % 2] += open[a][e] * values[(e / 2 * S + v) * 2 + e % 2];
            }
          }
        });
      }
    });
  }
  store_block_filters(dw, t.x.channels, partial);
}

}  // namespace

Launch depthwise_wgrad(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles) {
  const Value x = task.ops[0].inputs[0];
  const Value dy = task.ops[0].inputs[1];
  const Value dw = task.ops[0].outputs[0];
  const std::optional<NormTask> norm = deferred_norm(lowering, x);
  const int taps = static_cast<int>(lowering.program[dw].size());
  const Value partial = lowering.floats(int64_t{tiles.grid.y} * taps);

  Launch launch{task.name(), Lane::weights, DepthwiseInput::reads(x, norm), {dw, partial}};
  if (norm) launch.name += " + the norm before";
  launch.reads.push_back(dy);
  launch.run = [=](const Context& c) {
    with_filter(tiles, [&](auto size, auto stride) {
      wgrad_kernel<size(), stride()><<<tiles.grid, tiles.block, 0, c.stream>>>(
          tiles, {x, norm, c}, c.at<bf16>(dy), c.at<float>(partial));
    });
    launch_column_sums(c.at<float>(partial), tiles.grid.y, taps, c.at(dw), DType::bf16, c.stream);
  };
  return launch;
}

}  // namespace fastnet::cuda
