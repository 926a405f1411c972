#include "fastnet/cuda/kernels/depthwise.cuh"

namespace fastnet::cuda {
namespace {

// Each step starts a row of y, adds S rows of x to the rows that are open, and ends the oldest.
template <int K, int S>
__global__ void __launch_bounds__(kDepthwiseThreads, depthwise_blocks_per_sm(K, S))
    fprop_kernel(const __grid_constant__ DepthwiseTiles t,
                 const __grid_constant__ DepthwiseInput input, const bf16* w, const bf16* bias,
                 float floor, const StepInput* step, bf16* y, float2* partial) {
  constexpr int kOpen = ceil_div(K, S);
  const int channel = first_channel();
  PartialSums<2> totals;
  if (channel < t.x.channels) {
    const Filters<K> filters(w, channel);
    const Affine<2> affine = input.affine<2>(channel);
    const Pair start = bias != nullptr ? load<2>(bias + channel) : Pair{};
    const int summed_examples = partial != nullptr ? step->batch.count : 0;
    for_each_tile(t, [&](const Tile& tile) {
      InputRows<K, S> x(t, input.x, tile, channel);
      const Strip<kStrip> out(y, t.y, tile.example, channel, tile.left, tile.top, tile.bottom);
      Pair sums[kOpen][kStrip];
      for (int row = tile.top - (kOpen - 1); row < tile.bottom; ++row) {
#pragma unroll
        for (int j = 0; j < kStrip; ++j) {
#pragma unroll
          for (int a = kOpen - 1; a > 0; --a) sums[a][j] = sums[a - 1][j];
          sums[0][j] = start;
        }
        x.step(input, affine, [&](int u, int a, const auto& values) {
#pragma unroll
          for (int v = 0; v < K; ++v) {
#pragma unroll
            for (int e = 0; e < 2 * kStrip; ++e) {
              sums[a][e / 2][e % 2] +=
                  filters.taps[u][v][e % 2] * values[(e / 2 * S + v) * 2 + e % 2];
            }
          }
        });
        if (row < tile.top) continue;
        Floats<2 * kStrip> values = joined(sums[kOpen - 1]);
        if (floor > kNoFloor) activate<false>({FusedActivation::Kind::clamp, floor}, values);
        values = out.store(row, values).floats();
        if (tile.example >= summed_examples) continue;
#pragma unroll
        for (int e = 0; e < 2 * kStrip; ++e) {
          totals.first[e % 2] += values[e];
          totals.second[e % 2] += values[e] * values[e];
        }
      }
    });
  }
  __shared__ float2 shared[kDepthwiseThreads * 2];
  if (partial != nullptr) store_block_totals(totals, shared, t.y.channels, partial);
}

}  // namespace

Launch depthwise_fprop(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles) {
  const Value x = task.ops[0].inputs[0];
  const Value w = task.ops[0].inputs[1];
  const Value y = task.ops.back().outputs[0];
  const ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);
  const std::optional<NormTask> norm = deferred_norm(lowering, x);
  const Value partial =
      wants_moments(lowering, y) ? offer_sums(lowering, y, tiles.grid.y) : Value{};

  Launch launch{task.name(), Lane::main, DepthwiseInput::reads(x, norm), {y, partial}};
  if (norm) launch.name += " + the norm before";
  if (partial) launch.name += " + statistics";
  launch.reads.insert(launch.reads.end(), {w, epilogue.bias});
  launch.run = [=](const Context& c) {
    with_filter(tiles, [&](auto size, auto stride) {
      fprop_kernel<size(), stride()><<<tiles.grid, tiles.block, 0, c.stream>>>(
          tiles, {x, norm, c}, c.at<bf16>(w), c.at<bf16>(epilogue.bias), epilogue.floor, c.input,
          c.at<bf16>(y), c.at<float2>(partial));
    });
  };
  return launch;
}

}  // namespace fastnet::cuda
