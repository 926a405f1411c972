#include "fastnet/cuda/kernels/depthwise.cuh"

namespace fastnet::cuda {
namespace {

// The first pass of the norm gradient that follows, as GradientSums does it, but for a row of a
// strip at once. That spares three in four of its branches.
struct NormSums {
  const bf16* x;  // null if the norm needs only the sum of g, or if there is no norm
  BatchNormChannels channels;
  FusedActivation activation;
  float2* partial;  // null if there is no norm

  struct Constants {
    Affine<2> affine;
    Pair mean;
    int examples = 0;  // that are summed
  };
  __device__ Constants start(int channel) const {
    const int examples = partial != nullptr ? channels.input->batch.count : 0;
    if (x == nullptr) return {.examples = examples};
    return {channels.affine<2>(channel), load<2>(channels.mean + channel), examples};
  }

  __device__ __forceinline__ void form_g(const Constants& c, Floats<2 * kStrip> values,
                                         Floats<2 * kStrip>& d) const {
    if (activation.kind == FusedActivation::Kind::none) return;
#pragma unroll
    for (int e = 0; e < 2 * kStrip; ++e) values[e] = c.affine(e % 2, values[e]);
    activate_grad<false>(activation, rounded<bf16>(values), d);
  }

  __device__ __forceinline__ static void add(const Constants& c, const Floats<2 * kStrip>& values,
                                             const Floats<2 * kStrip>& g, PartialSums<2>& totals) {
#pragma unroll
    for (int e = 0; e < 2 * kStrip; ++e) {
      totals.first[e % 2] += g[e];
      totals.second[e % 2] += g[e] * (values[e] - c.mean[e % 2]);
    }
  }
};

// The filters' gradient, from the rows of x that lie where the open rows of dx do.
template <int K, int S>
class OpenInputRows {
 public:
  static constexpr int kOpen = ceil_div(K, S) * S;

  __device__ OpenInputRows(const Strip<kStrip>& strip, int top) : strip_(strip), row_(top) {
#pragma unroll
    for (Line<kStrip>& line : next_) line = strip_.fetch(row_++);
  }

  __device__ __forceinline__ void step(const DepthwiseInput& input, const Affine<2>& affine) {
#pragma unroll
    for (int u = 0; u + S < kOpen; ++u) rows[u] = rows[u + S];
#pragma unroll
    for (int s = 0; s < S; ++s) {
      rows[kOpen - S + s] = input.floats(affine, next_[s]);
      next_[s] = strip_.fetch(row_++);
    }
  }

  Floats<2 * kStrip> rows[kOpen];

 private:
  Strip<kStrip> strip_;
  Line<kStrip> next_[S];
  int row_;
};

// Tap (u, v) of dy's pixel (i, j) adds to dx's pixel (i S + u - padding, j S + v - padding). Each
// step spreads a row of dy over the open rows of dx, and ends the S oldest. Tiles are counted from
// padding % S before the image, so that each starts at a multiple of the stride. With `kJoint`, the
// same two pixels of dy and x add to that tap's gradient.
template <int K, int S, bool kJoint>
__global__ void __launch_bounds__(kDepthwiseThreads, depthwise_blocks_per_sm(K, S, kJoint))
    dgrad_kernel(const __grid_constant__ DepthwiseTiles t, const bf16* dy, const bf16* w,
                 const __grid_constant__ NormSums norm, bf16* dx,
                 const __grid_constant__ DepthwiseInput input, float* dw_partial) {
  constexpr int kReach = ceil_div(K, S) - 1;  // earlier pixels of dy that add to a place
  constexpr int kOpen = (kReach + 1) * S;
  constexpr int kWidth = kStrip / S + kReach;
  const int channel = first_channel();
  PartialSums<2> totals;
  Pair dw[K][K];
  if (channel < t.x.channels) {
    const Filters<K> filters(w, channel);
    const NormSums::Constants constants = norm.start(channel);
    const Affine<2> affine = kJoint ? input.affine<2>(channel) : Affine<2>{};
    for_each_tile(t, [&](const Tile& tile) {
      const int skipped = t.padding.height / S;
      const Strip<kWidth> strip(dy, t.y, tile.example, channel,
                                tile.left / S + t.padding.width / S - kReach,
                                tile.top + skipped - kReach, tile.bottom + skipped);
      const int left = tile.left - t.padding.width % S;
      const int top = tile.top * S - t.padding.height % S;
      const int bottom = tile.bottom * S - t.padding.height % S;
      const Strip<kStrip> out(dx, t.x, tile.example, channel, left, top, bottom);
      const Strip<kStrip> x(norm.x, t.x, tile.example, channel, left, top,
                            norm.x != nullptr ? bottom : 0);
      Line<kStrip> next_x[S];
#pragma unroll
      for (int s = 0; s < S; ++s) next_x[s] = x.fetch(top + s);

      OpenInputRows<K, S> open(
          {input.x, t.x, tile.example, channel, left, top, kJoint ? bottom : 0}, top);
      Pair sums[kOpen][kStrip];
      Line<kWidth> next = strip.fetch(tile.top + skipped - kReach);
      for (int step = tile.top - kReach; step < tile.bottom; ++step) {
#pragma unroll
        for (int e = 0; e < kOpen * kStrip; ++e) {
          const int u = e / kStrip;
          sums[u][e % kStrip] = u + S < kOpen ? sums[(u + S) % kOpen][e % kStrip] : Pair{};
        }
        const bool is_outside = next.inside == 0;
        const Floats<2 * kWidth> d = next.floats();
        next = strip.fetch(step + skipped + 1);
        if (kJoint) open.step(input, affine);
        if (K == 3 || !is_outside) {
#pragma unroll
          for (int tap = 0; tap < K * K; ++tap) {
#pragma unroll
            for (int e = 0; e < 2 * kWidth; ++e) {
              const int j = (e / 2 - kReach) * S + tap % K;
              if (j < 0 || j >= kStrip) continue;
              sums[tap / K][j][e % 2] += filters.taps[tap / K][tap % K][e % 2] * d[e];
              if (kJoint) dw[tap / K][tap % K][e % 2] += open.rows[tap / K][2 * j + e % 2] * d[e];
            }
          }
        }
        if (step < tile.top) continue;
#pragma unroll
        for (int s = 0; s < S; ++s) {
          const int row = step * S + s - t.padding.height % S;
          const Floats<2 * kStrip> values = next_x[s].floats();
          if (norm.x != nullptr) next_x[s] = x.fetch(row + S);
          Floats<2 * kStrip> g = joined(sums[s]);
          norm.form_g(constants, values, g);
          g = out.store(row, g).floats();
          if (tile.example < constants.examples) NormSums::add(constants, values, g, totals);
        }
      }
    });
  }
  __shared__ float2 shared[kDepthwiseThreads * 2];
  if (norm.partial != nullptr) store_block_totals(totals, shared, t.x.channels, norm.partial);
  if (kJoint) store_block_filters(dw, t.x.channels, dw_partial);
}

}  // namespace

Launch depthwise_dgrad(Lowering& lowering, const Task& task, const DepthwiseTiles& tiles,
                       const std::optional<FilterGradient>& filters) {
  const Value dy = task.ops[0].inputs[0];
  const Value w = task.ops[0].inputs[1];
  const Value dx = task.ops[0].outputs[0];
  Launch launch{task.name(), Lane::main, {dy, w}};
  GradientSumsPlan plan;
  plan.grad.g = dx;
  Value partial;
  const std::optional<NormGradTask> grad = wants_gradient_sums(lowering, dx);
  if (grad && !grad->other_dy && !grad->kept && pieces_of(lowering, grad->x)[0] == grad->x) {
    plan = {lowering, *grad};
    partial = offer_gradient_sums(lowering, *grad, tiles.grid.y);
    launch.name += " + the norm's sums";
    launch.writes = {partial};
  }
  plan.add_tensors(launch);
  if (filters) {
    launch.name += " + conv_weight_grad";
    for (const Value read : DepthwiseInput::reads(filters->x, filters->norm)) {
      if (std::ranges::count(launch.reads, read) == 0) launch.reads.push_back(read);
    }
    launch.writes.push_back(filters->partial);
  }
  launch.run = [=, x = plan.x.values.empty() ? Value{} : plan.grad.x](const Context& c) {
    const NormSums norm{c.at<bf16>(x), channels_of(plan.grad, c), plan.grad.activation,
                        c.at<float2>(partial)};
    const DepthwiseInput input =
        filters ? DepthwiseInput(filters->x, filters->norm, c) : DepthwiseInput({}, {}, c);
    with_filter(tiles, [&](auto size, auto stride) {
      const auto kernel = filters ? dgrad_kernel<size(), stride(), size() <= kMostJointSize>
                                  : dgrad_kernel<size(), stride(), false>;
      kernel<<<tiles.grid, tiles.block, 0, c.stream>>>(
          tiles, c.at<bf16>(dy), c.at<bf16>(w), norm, c.at<bf16>(plan.grad.g), input,
          filters ? c.at<float>(filters->partial) : nullptr);
    });
  };
  return launch;
}

}  // namespace fastnet::cuda
