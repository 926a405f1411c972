#pragma once

// A convolution, or its input's gradient, as an implicit GEMM on Hopper. It hands its result to one
// of the sinks of norm_sinks.cuh, where a library's kernel would store it for another pass to read.
//
// A block keeps its channels and moves through the slots a tile at a time. A *wide* tile is 128
// channels of 128 slots, and a *tall* one 64 of 256. Either is two parts of 64 x 128, and the
// filters are wgmma's first operand, so that 64 channels fill it. Three roles work at once:
//
//   one thread      copies pixels and filters into two rings of stages; filters that fit stay there
//   one warpgroup   multiplies, and rounds each result into shared memory, a half at a time
//   two warpgroups  run the sink, whose own loads are a batch of rows ahead

#include "fastnet/cuda/kernels/column_reduction.cuh"
#include "fastnet/cuda/kernels/fused_activation.cuh"
#include "fastnet/cuda/kernels/gemm_term.cuh"
#include "fastnet/cuda/kernels/mma.cuh"
#include "fastnet/cuda/kernels/slots.cuh"

namespace fastnet::cuda {

inline constexpr int kMostRingStages = 16;
inline constexpr int kFilterTileBytes = kTileChannels * kTileRowBytes;
inline constexpr int kHalfSlots = kRunSlots / 2;
inline constexpr int kHalfResultBytes = 2 * kHalfSlots * kTileRowBytes;
inline constexpr int kSinkThreads = 2 * kWarpgroup;

// It starts the block's shared memory. The rings follow it.
struct alignas(1024) GemmHandoff {
  unsigned char result[2][kHalfResultBytes];
  uint64_t barriers[2 * (2 * kMostRingStages + 2)];
};

struct ImplicitGemm {
  CUtensorMap pixel_maps[2];  // for each term
  CUtensorMap filter_maps[2];
  Slots slots;
  GemmEnding ending;
  int depths[2];
  int columns;
  int taps_per_copy;
  int run_bytes;
  bool wide;
  bool diagonal;  // a tile's channels depend on the same channels of the input alone
  bool keeps_filters;
  int tiles;
  int pixel_stages;
  int filter_stages;
  float2* partial;  // may be null
  int parts;        // its rows

  // A diagonal one's filters are as expand_groups() leaves them.
  ImplicitGemm(const SlotGrid& grid, const GemmArguments& arguments, bool is_gradient, bool is_wide,
               bool is_diagonal);

  __host__ __device__ int tile_channels() const { return wide ? 2 * kTileChannels : kTileChannels; }
  __host__ __device__ int tile_slots() const { return wide ? kRunSlots : 2 * kRunSlots; }

  __host__ __device__ int pixel_stage_bytes() const { return wide ? run_bytes : 2 * run_bytes; }
  __host__ __device__ int filter_stage_bytes() const { return tile_channels() * kTileRowBytes; }
  int shared_bytes() const;
  dim3 grid(int multiprocessors) const;

  // As in column_reduction_kernel, a pass with totals goes from the last row to the first.
  __device__ int first_slot(int turn) const {
    return (partial != nullptr ? tiles - 1 - turn : turn) * tile_slots();
  }
};

// Writes grouped filters as ones of kTileChannels channels, with zeros outside their groups.
void expand_groups(const bf16* w, int filters, int taps, int group_width, bf16* expanded,
                   cudaStream_t stream);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct GemmMemory {
  unsigned char* result;
  StageBarriers* halves;
  StageBarriers* pixel_barriers;
  StageBarriers* filter_barriers;
  uint32_t pixels;
  uint32_t filters;

  __device__ GemmMemory(const ImplicitGemm& p, GemmHandoff* handoff)
      : result(handoff->result[0]),
        halves(reinterpret_cast<StageBarriers*>(handoff->barriers)),
        pixel_barriers(halves + 2),
        filter_barriers(pixel_barriers + kMostRingStages),
        pixels(shared_address(handoff + 1)),
        filters(pixels + p.pixel_stages * p.pixel_stage_bytes()) {}
};

template <bool kGradient>
class GemmLoader {
 public:
  __device__ GemmLoader(const ImplicitGemm& p, const GemmMemory& memory) : p_(p), memory_(memory) {}

  __device__ __forceinline__ void run() {
    const Window& window = p_.slots.window;
    for (int turn = blockIdx.y; turn < p_.tiles; turn += gridDim.y) {
      const int slot = p_.first_slot(turn);
      const Corner corners[] = {p_.slots.corner(slot), p_.slots.corner(slot + kRunSlots)};
      const bool copies_filters = !p_.keeps_filters || turn == blockIdx.y;
#pragma unroll
      for (int term = 0; term < 2; ++term) {
        for (int channel = 0; channel < p_.depths[term]; channel += kTileChannels) {
          for (int u = 0; u < window.size.height; ++u) {
            for (int v = 0; v < window.size.width; v += p_.taps_per_copy) {
              copy_pixels(p_.pixel_maps[term], p_.diagonal ? left() : channel, corners,
                          u * window.dilation.height, v * window.dilation.width);
              for (int i = 0; copies_filters && i < p_.taps_per_copy; ++i) {
                copy_filters(p_.filter_maps[term], channel, u * window.size.width + v + i);
              }
            }
          }
        }
      }
    }
  }

 private:
  __device__ int left() const { return blockIdx.x * p_.tile_channels(); }

  __device__ void copy_pixels(const CUtensorMap& map, int channel, const Corner (&corners)[2],
                              int down, int across) {
    StageBarriers& stage = memory_.pixel_barriers[pixels_.stage];
    const uint32_t to = memory_.pixels + pixels_.stage * p_.pixel_stage_bytes();
    stage.empty.wait(pixels_.parity ^ 1);
    stage.full.arrive_and_expect(p_.pixel_stage_bytes());
    copy_taps(to, map, stage.full, channel, corners[0], down, across);
    if (!p_.wide) copy_taps(to + p_.run_bytes, map, stage.full, channel, corners[1], down, across);
    pixels_.advance(p_.pixel_stages);
  }

  __device__ void copy_filters(const CUtensorMap& map, int channel, int tap) {
    const Extent size = p_.slots.window.size;
    if (kGradient) tap = size.height * size.width - 1 - tap;
    StageBarriers& stage = memory_.filter_barriers[filters_.stage];
    const uint32_t to = memory_.filters + filters_.stage * p_.filter_stage_bytes();
    stage.empty.wait(filters_.parity ^ 1);
    stage.full.arrive_and_expect(p_.filter_stage_bytes());
    // The gradient sums over filters, so its own channels run along their rows.
    const bool transposed = kGradient && !p_.diagonal;
#pragma unroll 1
    for (int own = 0; own < p_.tile_channels(); own += kTileChannels) {
      copy_box(to + own * kTileRowBytes, map, stage.full, transposed ? left() + own : channel, tap,
               transposed ? channel : left() + own);
    }
    filters_.advance(p_.filter_stages);
  }

  const ImplicitGemm& p_;
  const GemmMemory& memory_;
  RingCursor pixels_;
  RingCursor filters_;
};

template <bool kGradient>
class GemmMultiplier {
 public:
  __device__ GemmMultiplier(const ImplicitGemm& p, const GemmMemory& memory)
      : p_(p), memory_(memory) {}

  __device__ __forceinline__ void run() {
    const Extent size = p_.slots.window.size;
    const int copies = size.height * size.width / p_.taps_per_copy;
    unsigned parity = 1;
    for (int turn = blockIdx.y; turn < p_.tiles; turn += gridDim.y, parity ^= 1) {
      started_ = false;
#pragma unroll 1
      for (int term = 0; term < 2; ++term) {
#pragma unroll 1
        for (int depth = p_.depths[term]; depth > 0; depth -= kTileChannels) {
#pragma unroll 1
          for (int copy = 0; copy < copies; ++copy) add_copy(depth);
        }
      }
      wait_for_wgmma<0>();
      release_stages();
      if (p_.keeps_filters) filters_ = {};
      for (auto& part : sums_) fence_sums(part);
      if (p_.ending.bias) add_bias(p_.first_slot(turn));
      store_half<0>(parity);
      store_half<1>(parity);
    }
  }

 private:
  static constexpr int kStepDepth = 16;

  // Adds the taps that a stage of pixels serves. `depth` channels of the term are left.
  __device__ __forceinline__ void add_copy(int depth) {
    StageBarriers& pixels = memory_.pixel_barriers[pixels_.stage];
    uint32_t x = memory_.pixels + pixels_.stage * p_.pixel_stage_bytes();
    pixels.full.wait(pixels_.parity);
#pragma unroll 1
    for (int tap = 0; tap < p_.taps_per_copy; ++tap) {
      StageBarriers& filters = memory_.filter_barriers[filters_.stage];
      filters.full.wait(filters_.parity);
      const uint32_t w = memory_.filters + filters_.stage * p_.filter_stage_bytes();
      if (depth > 2 * kStepDepth) {
        add_tap<4>(w, x);
      } else {
        add_tap<2>(w, x);
      }
      release_stages();  // those of the tap before, which has now ended
      if (!p_.keeps_filters) used_filters_ = filters_.stage;
      filters_.advance(p_.filter_stages);
      x += p_.slots.window.dilation.width * kTileRowBytes;
    }
    used_pixels_ = pixels_.stage;
    pixels_.advance(p_.pixel_stages);
  }

  template <int kSteps>
  __device__ __forceinline__ void add_tap(uint32_t w, uint32_t x) {
    constexpr int kFilterStep = kGradient ? kStepDepth * kTileRowBytes : kStepDepth * 2;
    const uint64_t a[] = {tile_descriptor(w), tile_descriptor(p_.wide ? w + kFilterTileBytes : w)};
    const uint64_t b[] = {tile_descriptor(x), tile_descriptor(p_.wide ? x : x + p_.run_bytes)};
    begin_wgmma_group();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        wgmma<kGradient, false>(sums_[part], a[part] + step * kFilterStep / 16,
                                b[part] + step * kStepDepth * 2 / 16, started_ || step > 0);
      }
    }
    end_wgmma_group();
    wait_for_wgmma<1>();
    started_ = true;
  }

  __device__ __forceinline__ void release_stages() {
    if (threadIdx.x % 32 == 0) {
      if (used_pixels_ >= 0) memory_.pixel_barriers[used_pixels_].empty.arrive();
      if (used_filters_ >= 0) memory_.filter_barriers[used_filters_].empty.arrive();
    }
    used_pixels_ = used_filters_ = -1;
  }

  __device__ __forceinline__ void add_bias(int first_slot) {
    const int thread = threadIdx.x % kWarpgroup;
    const int biased = kGradient ? p_.ending.real_rows() - first_slot - thread % 4 * 2 : INT_MAX;
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const int limit = biased - (p_.wide ? 0 : part * kRunSlots);
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const int channel = blockIdx.x * p_.tile_channels() + (p_.wide ? part * kTileChannels : 0) +
                            thread / 32 * 16 + lower * 8 + thread % 32 / 4;
        const float bias = channel < p_.columns ? p_.ending.bias[channel] : 0;
#pragma unroll
        for (int i = 0; i < kRunSlots / 4; ++i) {
          float& sum = sums_[part][i / 2 * 4 + lower * 2 + i % 2];
          if (kGradient) {
            sum += i / 2 * 8 + i % 2 < limit ? bias : 0;
          } else {
            sum = at_least(sum + bias, p_.ending.floor);
          }
        }
      }
    }
  }

  // Leaves a row for each slot, where each of the sink's threads can take whole packs.
  template <int kHalf>
  __device__ __forceinline__ void store_half(unsigned parity) {
    const int thread = threadIdx.x % kWarpgroup;
    const uint32_t first =
        shared_address(memory_.result) + kHalf * kHalfResultBytes +
        swizzled<8>(thread % 32 / 16 * 8 + thread % 8, thread / 32 * 2 + thread / 8 % 2);
    memory_.halves[kHalf].empty.wait(parity);
#pragma unroll
    for (int row = 0; row < 2 * kHalfSlots; row += 16) {
      const float* sums = sums_[row / kHalfSlots] + (kHalf * kHalfSlots + row % kHalfSlots) / 2;
      uint32_t fragments[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragments[i] = bits_of(__floats2bfloat162_rn(sums[2 * i], sums[2 * i + 1]));
      }
      store_transposed(first + row * kTileRowBytes, fragments);
    }
    memory_.halves[kHalf].full.arrive_for_warp();
  }

  const ImplicitGemm& p_;
  const GemmMemory& memory_;
  RingCursor pixels_;
  RingCursor filters_;
  int used_pixels_ = -1;  // the stages that only the latest tap still reads
  int used_filters_ = -1;
  bool started_ = false;
  float sums_[2][kRunSlots / 2];
};

// A thread keeps a pack of channels, and takes every kRowStep-th slot of one part of each tile.
template <class Sink>
class GemmSinker {
 public:
  __device__ GemmSinker(const ImplicitGemm& p, const GemmMemory& memory, const Sink& sink)
      : p_(p),
        memory_(memory),
        sink_(sink),
        column_(min(own_column(p), p.columns - kPack)),
        idle_(own_column(p) >= p.columns),
        constants_(sink.start(column_)) {}

  __device__ __forceinline__ void run() {
    Batch batches[2];
    fetch(batches[0], own_slot(blockIdx.y));
    unsigned parity = 0;
    for (int turn = blockIdx.y; turn < p_.tiles; turn += gridDim.y, parity ^= 1) {
      const int slot = own_slot(turn);
      const int next_slot = own_slot(turn + gridDim.y);

#pragma unroll
      for (int i = 0; i < kBatches; ++i) {
        fetch(batches[(i + 1) % 2], i + 1 < kBatches ? slot + (i + 1) * kBatchSlots : next_slot);
        use(batches[i % 2], i * kBatchSlots, parity);
      }
    }
    if (p_.partial != nullptr) store_totals();
  }

 private:
  using Constants = decltype(std::declval<Sink>().start(0));
  using Inputs = decltype(std::declval<Sink>().fetch(Constants{}, 0, 0));
  static constexpr int kRowStep = kSinkThreads / (2 * kTileChannels / kPack);
  static constexpr int kAtOnce = Sink::kRowsAhead;
  static constexpr int kBatchSlots = kAtOnce * kRowStep;
  static constexpr int kBatches = kRunSlots / kBatchSlots;

  struct Batch {
    int rows[kAtOnce];  // -1 for a dropped slot
    Inputs inputs[kAtOnce];
  };

  __device__ static int thread() { return threadIdx.x % kSinkThreads; }
  __device__ static int part() { return thread() / 8 % 2; }

  __device__ static int own_column(const ImplicitGemm& p) {
    return blockIdx.x * p.tile_channels() + thread() * kPack % p.tile_channels();
  }
  __device__ int own_slot(int turn) const {
    if (idle_) return p_.slots.count;
    return p_.first_slot(turn) + (p_.wide ? 0 : part() * kRunSlots) + thread() / 16;
  }
  __device__ int64_t index_of(int row) const { return int64_t{row} * p_.columns + column_; }

  __device__ __forceinline__ void fetch(Batch& batch, int slot) const {
    p_.slots.pixels<kRowStep>(slot, batch.rows);
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int row = max(batch.rows[k], 0);
      batch.inputs[k] = sink_.fetch(constants_, row, index_of(row));
    }
  }

  // `first` is the batch's first slot within its part.
  __device__ __forceinline__ void use(const Batch& batch, int first, unsigned parity) {
    const int half = first / kHalfSlots;
    if (first % kHalfSlots == 0) memory_.halves[half].full.wait(parity);
    const unsigned char* own = memory_.result + half * kHalfResultBytes +
                               swizzled<8>(part() * kHalfSlots + thread() / 16, thread() % 8);
    uint4 values[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      values[k] = *reinterpret_cast<const uint4*>(own + (first % kHalfSlots + k * kRowStep) *
                                                            kTileRowBytes);
    }
    if ((first + kBatchSlots) % kHalfSlots == 0) memory_.halves[half].empty.arrive_for_warp();
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int row = batch.rows[k];
      if (row < 0) continue;
      sink_.use(constants_, load<kPack>(reinterpret_cast<const bf16*>(values + k)), batch.inputs[k],
                row, index_of(row), totals_);
    }
  }

  // Other kernels of the same launch fill more rows of `partial`, so the rest get zeros.
  __device__ __forceinline__ void store_totals() {
    const auto synchronize = [] { asm volatile("bar.sync 1, %0;" ::"n"(kSinkThreads) : "memory"); };
    auto* shared = reinterpret_cast<float2*>(memory_.result);
    synchronize();
    for (int i = 0; i < kPack; ++i) {
      shared[thread() * kPack + i] = {totals_.first[i], totals_.second[i]};
    }
    synchronize();
    const int column = blockIdx.x * p_.tile_channels() + thread();
    if (thread() >= p_.tile_channels() || column >= p_.columns) return;
    float2 sum{};
    for (int i = thread(); i < kSinkThreads * kPack; i += p_.tile_channels()) {
      sum.x += shared[i].x;
      sum.y += shared[i].y;
    }
    for (int row = blockIdx.y; row < p_.parts; row += gridDim.y) {
      p_.partial[int64_t{row} * p_.columns + column] = row == blockIdx.y ? sum : float2{};
    }
  }

  const ImplicitGemm& p_;
  const GemmMemory& memory_;
  const Sink& sink_;
  int column_;
  bool idle_;
  Constants constants_;
  PartialSums<kPack> totals_;
};

#endif

template <bool kGradient, class Sink>
__global__ void __launch_bounds__(2 * kWarpgroup + kSinkThreads, 1)
    implicit_gemm_kernel(const __grid_constant__ ImplicitGemm p,
                         const __grid_constant__ Sink sink) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ GemmHandoff handoff[];
  const GemmMemory memory(p, handoff);
  constexpr int kWarps = kWarpgroup / 32;
  if (threadIdx.x < 2) memory.halves[threadIdx.x].init(kWarps, kSinkThreads / 32);
  if (threadIdx.x < 2 * kMostRingStages) memory.pixel_barriers[threadIdx.x].init(1, kWarps);
  publish_barriers();

  // The shuffle tells the compiler that a warp takes one branch.
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kWarpgroup, 0);
  if (warpgroup == 0) {
    shrink_registers<40>();
    if (threadIdx.x == 0) GemmLoader<kGradient>(p, memory).run();
  } else if (warpgroup == 1) {
    grow_registers<168>();
    GemmMultiplier<kGradient>(p, memory).run();
  } else {
    grow_registers<152>();
    GemmSinker<Sink>(p, memory, sink).run();
  }
#endif
}

template <bool kGradient, class Sink>
void launch_implicit_gemm(const ImplicitGemm& gemm, const Sink& sink, int multiprocessors,
                          cudaStream_t stream) {
  const auto kernel = implicit_gemm_kernel<kGradient, Sink>;
  const int bytes = gemm.shared_bytes();
  FASTNET_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  kernel<<<gemm.grid(multiprocessors), 2 * kWarpgroup + kSinkThreads, bytes, stream>>>(gemm, sink);
}

}  // namespace fastnet::cuda
