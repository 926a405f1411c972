// The gradient of 3x3 filters on Hopper. A block takes 64 filters, 64 of their channels and a share
// of the slots, and leaves a partial result. Each of three warpgroups has a row of the filters. Its
// three taps read one copy of x, each a slot further on, and are side by side in one product.

#include "fastnet/cuda/kernels/epilogue.h"
#include "fastnet/cuda/kernels/implicit_wgrad.h"
#include "fastnet/cuda/kernels/slots.cuh"

namespace fastnet::cuda {
namespace {

constexpr int kSide = 3;
constexpr int kWgradStages = 3;
constexpr int kWgradThreads = kSide * kWarpgroup + 32;
constexpr int kDyBytes = kRunSlots * kTileRowBytes;
constexpr int kXBytes = (kRunSlots + kHaloSlots) * kTileRowBytes;
constexpr int kWgradStageBytes = kDyBytes + kSide * kXBytes;

struct alignas(1024) WgradMemory {
  unsigned char stages[kWgradStages][kWgradStageBytes];
  uint64_t barriers[2 * kWgradStages];
  // The taps overlap, but compute-sanitizer checks their bounds as if they lay end to end.
  unsigned char unused[kSide * 16 * kTileRowBytes];
};

struct ImplicitWgrad {
  CUtensorMap x;
  CUtensorMap dy;
  Slots slots;
  int filters;
  int depth;  // of a filter
  bool diagonal;
  float* partial;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ int first_filter() { return blockIdx.y * kTileChannels; }
__device__ int first_input_channel(const ImplicitWgrad& p) {
  return p.diagonal ? first_filter() : blockIdx.x * kTileChannels;
}

__device__ __forceinline__ void load_runs(const ImplicitWgrad& p, uint32_t stages,
                                          StageBarriers* barriers) {
  RingCursor ring;
  for (int slot = blockIdx.z * kRunSlots; slot < p.slots.count; slot += gridDim.z * kRunSlots) {
    auto& [full, empty] = barriers[ring.stage];
    const uint32_t to = stages + ring.stage * kWgradStageBytes;
    empty.wait(ring.parity ^ 1);
    full.arrive_and_expect(kWgradStageBytes);
    copy_taps(to, p.dy, full, first_filter(), p.slots.position(slot), 0, 0);
    for (int u = 0; u < kSide; ++u) {
      copy_taps(to + kDyBytes + u * kXBytes, p.x, full, first_input_channel(p),
                p.slots.corner(slot), u * p.slots.window.dilation.height, 0);
    }
    ring.advance(kWgradStages);
  }
}

using FilterRowSums = float[kSide * kTileChannels / 2];

__device__ __forceinline__ void store_filter_row(const ImplicitWgrad& p, int u,
                                                 const FilterRowSums& sums) {
  const int thread = threadIdx.x % kWarpgroup;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int filter = first_filter() + thread / 32 * 16 + lower * 8 + thread % 32 / 4;
    if (filter >= p.filters) continue;
    const int group_start = p.diagonal ? filter / p.depth * p.depth : 0;
    const int first = first_input_channel(p) + thread % 4 * 2 - group_start;
    float* row =
        p.partial + ((int64_t{blockIdx.z} * p.filters + filter) * kSide + u) * kSide * p.depth;
#pragma unroll
    for (int j = 0; j < kSide * 8; ++j) {
      const int channel = first + j % 8 * 8;
      if (channel < 0 || channel >= p.depth) continue;
      store(row + j / 8 * p.depth + channel,
            Floats<2>{{sums[4 * j + 2 * lower], sums[4 * j + 2 * lower + 1]}});
    }
  }
}

__device__ __forceinline__ void sum_filter_row(const ImplicitWgrad& p, int u, uint32_t stages,
                                               StageBarriers* barriers) {
  constexpr int kStepSlots = 16;
  FilterRowSums sums = {};
  RingCursor ring;
  for (int slot = blockIdx.z * kRunSlots; slot < p.slots.count; slot += gridDim.z * kRunSlots) {
    const uint32_t stage = stages + ring.stage * kWgradStageBytes;
    const uint64_t dy = tile_descriptor(stage);
    const uint64_t x = tile_descriptor(stage + kDyBytes + u * kXBytes,
                                       p.slots.window.dilation.width * kTileRowBytes);
    barriers[ring.stage].full.wait(ring.parity);
    fence_sums(sums);
    begin_wgmma_group();
#pragma unroll
    for (int row = 0; row < kRunSlots; row += kStepSlots) {
      wgmma<true, true>(sums, dy + row * kTileRowBytes / 16, x + row * kTileRowBytes / 16, true);
    }
    end_wgmma_group();
    wait_for_wgmma<0>();
    fence_sums(sums);
    barriers[ring.stage].empty.arrive_for_warp();
    ring.advance(kWgradStages);
  }
  store_filter_row(p, u, sums);
}

#endif

__global__ void __launch_bounds__(kWgradThreads, 1)
    implicit_wgrad_kernel(const __grid_constant__ ImplicitWgrad p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ WgradMemory wgrad_memory[];
  auto* barriers = reinterpret_cast<StageBarriers*>(wgrad_memory->barriers);
  const uint32_t stages = shared_address(wgrad_memory->stages);
  if (threadIdx.x < kWgradStages) barriers[threadIdx.x].init(1, kSide * kWarpgroup / 32);
  publish_barriers();
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kWarpgroup, 0);
  if (warpgroup < kSide) {
    sum_filter_row(p, warpgroup, stages, barriers);
  } else if (threadIdx.x % 32 == 0) {
    load_runs(p, stages, barriers);
  }
#endif
}

}  // namespace

std::vector<Algorithm> implicit_wgrad(const Lowering& lowering, const ConvProblem& problem) {
  const std::optional<SlotGrid> slots = SlotGrid::of(problem);
  const int filters = problem.y.channels;
  const int depth = problem.x.channels / problem.groups;
  if (!has_wgmma(lowering) || !slots || problem.window.size != Extent{kSide, kSide} ||
      slots->taps_per_copy != kSide || depth % 2 != 0) {
    return {};
  }
  constexpr int kLeastRuns = 4;  // for a block, which must also store its result
  const bool diagonal = problem.groups > 1;
  dim3 grid(diagonal ? 1 : ceil_div(depth, kTileChannels), ceil_div(filters, kTileChannels));
  grid.z = std::clamp<int>(lowering.multiprocessors() / (grid.x * grid.y), 1,
                           ceil_div(slots->slots(), kLeastRuns * kRunSlots));
  const int size = filters * kSide * kSide * depth;
  const auto run = [=](const Operands& o, cudaStream_t stream) {
    const ImplicitWgrad p{slots->input_map(o.a, slots->in.channels),
                          slots->output_map(o.b, filters),
                          Slots(*slots),
                          filters,
                          depth,
                          diagonal,
                          static_cast<float*>(o.workspace)};
    FASTNET_CUDA(cudaFuncSetAttribute(
        implicit_wgrad_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(WgradMemory)));
    implicit_wgrad_kernel<<<grid, kWgradThreads, sizeof(WgradMemory), stream>>>(p);
    launch_column_sums(p.partial, grid.z, size, o.out, DType::bf16, stream);
  };
  return {{"our wgmma", sizeof(float) * grid.z * size, run}};
}

}  // namespace fastnet::cuda
