#include "fastnet/cuda/kernels/depthwise.cuh"

namespace fastnet::cuda {
namespace {

// It moves as the forward pass does, with the open rows of dy in place of the sums.
template <int K, int S>
__global__ void __launch_bounds__(kDepthwiseThreads, depthwise_blocks_per_sm(K, S))
    wgrad_kernel(const __grid_constant__ DepthwiseTiles t,
                 const __grid_constant__ DepthwiseInput input, const bf16* dy, float* partial) {
  constexpr int kOpen = ceil_div(K, S);
  const int channel = first_channel();
  Pair dw[K][K];
  if (channel < t.x.channels) {
    const Affine<2> affine = input.affine<2>(channel);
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

FilterGradient::FilterGradient(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles)
    : x(task.ops[0].inputs[0]),
      norm(deferred_norm(lowering, x)),
      partial(lowering.temporary(tiles.grid.y, {tiles.x.channels, tiles.size, tiles.size},
                                 Tensor::Element::wide)) {}

void FilterGradient::add_totals(Lowering& lowering, const Task& task) const {
  const Value dw = task.ops[0].outputs[0];
  const auto run = [dw, from = partial, parts = lowering.program[partial].rows,
                    taps = lowering.program[dw].size()](const Context& c) {
    launch_column_sums(c.at<float>(from), parts, taps, c.at(dw), DType::bf16, c.stream);
  };
  lowering.add({task.name() + " totals", Lane::weights, {partial}, {dw}, run});
}

Launch depthwise_wgrad(const Task& task, const DepthwiseTiles& tiles,
                       const FilterGradient& filters) {
  const Value dy = task.ops[0].inputs[1];
  Launch launch{task.name(),
                Lane::weights,
                DepthwiseInput::reads(filters.x, filters.norm),
                {filters.partial}};
  if (filters.norm) launch.name += " + the norm before";
  launch.reads.push_back(dy);
  launch.run = [=](const Context& c) {
    with_filter(tiles, [&](auto size, auto stride) {
      wgrad_kernel<size(), stride()><<<tiles.grid, tiles.block, 0, c.stream>>>(
          tiles, {filters.x, filters.norm, c}, c.at<bf16>(dy), c.at<float>(filters.partial));
    });
  };
  return launch;
}

}  // namespace fastnet::cuda
