#include "fastnet/cuda/kernels/depthwise.cuh"

namespace fastnet::cuda {
namespace {

using Sink = GradientSums<bf16, 2, false, false>;

// Tap (u, v) of dy's pixel (i, j) adds to dx's pixel (i S + u - padding, j S + v - padding). Each
// step spreads a row of dy over the open rows of dx, and ends the S oldest. Tiles are counted from
// padding % S before the image, so that each starts at a multiple of the stride.
template <int K, int S>
__global__ void __launch_bounds__(kDepthwiseThreads, depthwise_blocks_per_sm(K, S))
    dgrad_kernel(const __grid_constant__ DepthwiseTiles t, const bf16* dy, const bf16* w,
                 const __grid_constant__ Sink sink, float2* partial) {
  constexpr int kReach = ceil_div(K, S) - 1;  // earlier pixels of dy that add to a place
  constexpr int kOpen = (kReach + 1) * S;
  constexpr int kWidth = kStrip / S + kReach;
  const int channel = first_channel();
  PartialSums<2> totals;
  if (channel < t.x.channels) {
    const Filters<K> filters(w, channel);
    const Sink::Constants constants = sink.start(channel);
    for_each_tile(t, [&](const Tile& tile) {
      const int skipped = t.padding.height / S;
      const Strip<kWidth> strip(dy, t.y, tile.example, channel,
                                tile.left / S + t.padding.width / S - kReach,
                                tile.top + skipped - kReach, tile.bottom + skipped);
      const int left = tile.left - t.padding.width % S;
      // Calls visit(s, j, pixel, index) for the pixels of dx that a step ends.
      const auto for_each_ended = [&](int step, auto visit) {
#pragma unroll
        for (int s = 0; s < S; ++s) {
          const int row = step * S + s - t.padding.height % S;
          if (step < tile.top || row < 0 || row >= t.x.height) continue;
          const int pixel = (tile.example * t.x.height + row) * t.x.width + left;
          const int64_t index = int64_t{pixel} * t.x.channels + channel;
#pragma unroll
          for (int j = 0; j < kStrip; ++j) {
            if (left + j >= 0 && left + j < t.x.width)
              visit(s, j, pixel + j, index + j * t.x.channels);
          }
        }
      };

      Pair sums[kOpen][kStrip];
      Line<kWidth> next = strip.fetch(tile.top + skipped - kReach);
      for (int step = tile.top - kReach; step < tile.bottom; ++step) {
        Sink::Inputs inputs[S][kStrip];
        for_each_ended(step, [&](int s, int j, int pixel, int64_t index) {
          inputs[s][j] = sink.fetch(constants, pixel, index);
        });
#pragma unroll
        for (int e = 0; e < kOpen * kStrip; ++e) {
          const int u = e / kStrip;
          sums[u][e % kStrip] = u + S < kOpen ? sums[(u + S) % kOpen][e % kStrip] : Pair{};
        }
        const bool is_outside = next.inside == 0;
        const Floats<2 * kWidth> d = next.floats();
        next = strip.fetch(step + skipped + 1);
        if (K == 3 || !is_outside) {
#pragma unroll
          for (int tap = 0; tap < K * K; ++tap) {
#pragma unroll
            for (int e = 0; e < 2 * kWidth; ++e) {
              const int j = (e / 2 - kReach) * S + tap % K;
              if (j < 0 || j >= kStrip) continue;
              sums[tap / K][j][e % 2] += filters.taps[tap / K][tap % K][e % 2] * d[e];
            }
          }
        }
        for_each_ended(step, [&](int s, int j, int pixel, int64_t index) {
          sink.use(constants, sums[s][j], inputs[s][j], pixel, index, totals);
        });
      }
    });
  }
  __shared__ float2 shared[kDepthwiseThreads * 2];
  if (partial != nullptr) store_block_totals(totals, shared, t.x.channels, partial);
}

}  // namespace

Launch depthwise_dgrad(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles) {
  const Value dy = task.ops[0].inputs[0];
  const Value w = task.ops[0].inputs[1];
  const Value dx = task.ops[0].outputs[0];
  Launch launch{task.name(), Lane::main, {dy, w}};
  GradientSumsPlan plan;
  plan.grad.g = dx;
  Value partial;
  const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, dx);
  if (grad && !grad->other_dy && !grad->kept) {
    plan = {lowering, *grad};
    partial = offer_gradient_sums(lowering, *grad, tiles.grid.y);
    launch.name += " + the norm's sums";
    launch.writes = {partial};
  }
  plan.add_tensors(launch);
  launch.run = [=](const Context& c) {
    with_filter(tiles, [&](auto size, auto stride) {
      dgrad_kernel<size(), stride()><<<tiles.grid, tiles.block, 0, c.stream>>>(
          tiles, c.at<bf16>(dy), c.at<bf16>(w), {plan, c}, c.at<float2>(partial));
    });
  };
  return launch;
}

}  // namespace fastnet::cuda
