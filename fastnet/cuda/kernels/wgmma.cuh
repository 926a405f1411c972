#pragma once

// Hopper's asynchronous instructions: tensor copies (TMA), the barriers that count their bytes, and
// products by a warpgroup of four warps (wgmma). They exist only in code built for sm_90a.
//
// Every tile in shared memory has rows of 64 channels, which are 128 bytes, and starts at a
// multiple of 1,024 bytes. Its packs are permuted as by swizzled<8>().

#include <cuda.h>

#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {

inline constexpr int kWarpgroup = 128;

// The top left corner of a window, which may lie in the padding.
struct Corner {
  int example;
  int row;
  int column;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Completes a phase once all who are expected have arrived, with all the bytes that they announced.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive_for_warp() {
    __syncwarp();
    if (threadIdx.x % 32 == 0) arrive();
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }
  // Waits for a phase of that parity to end. On a new barrier, an odd one counts as ended.
  __device__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }
  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

// A buffer that one side fills and the other empties.
struct StageBarriers {
  Barrier full;
  Barrier empty;

  __device__ void init(int fillers, int emptiers) {
    full.init(fillers);
    empty.init(emptiers);
  }
};

// Makes new barriers visible to the block and to the copy engine.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

// One side's place in a ring of stages.
struct RingCursor {
  int stage = 0;
  unsigned parity = 0;

  __device__ void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
};

// Copies the box that starts at (x, y, z), with zeros past the tensor's edges.
__device__ __forceinline__ void copy_box(uint32_t to, const CUtensorMap& map, Barrier& arrived,
                                         int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to),
      "l"(&map), "r"(arrived.address()), "r"(x), "r"(y), "r"(z)
      : "memory");
}

// Copies one pixel from each of a run of windows: that `down` and `across` from its corner.
__device__ __forceinline__ void copy_taps(uint32_t to, const CUtensorMap& map, Barrier& arrived,
                                          int channel, Corner first, int down, int across) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(arrived.address()), "r"(channel), "r"(first.column), "r"(first.row),
      "r"(first.example), "h"(static_cast<uint16_t>(across)), "h"(static_cast<uint16_t>(down))
      : "memory");
}

// Describes a tile to wgmma. It may start at any row, since the swizzle goes by address. Where the
// sum runs down the rows, each further 64 channels start `next_bytes` on.
__device__ __forceinline__ uint64_t tile_descriptor(uint32_t start, uint32_t next_bytes = 16) {
  constexpr uint64_t kEightRows = uint64_t{1024 / 16} << 32;
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  return kSwizzled | kEightRows | ((next_bytes / 16 << 16) + start / 16);
}

#define FASTNET_4_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define FASTNET_16_SUMS(i) \
  FASTNET_4_SUMS(i), FASTNET_4_SUMS(i + 4), FASTNET_4_SUMS(i + 8), FASTNET_4_SUMS(i + 12)
#define FASTNET_32_SUMS(i) FASTNET_16_SUMS(i), FASTNET_16_SUMS(i + 16)

// Starts sums (64 x 128 or 64 x 192) += a b', over a depth of 16. The sum runs along a tile's rows,
// or down them if it is transposed. Thread t holds row t / 32 * 16 + t % 32 / 4 + i % 4 / 2 * 8 and
// column i / 4 * 8 + t % 4 * 2 + i % 2 in sums[i].
template <bool kTransposeA, bool kTransposeB>
__device__ __forceinline__ void wgmma(float (&sums)[64], uint64_t a, uint64_t b, bool accumulate) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %66, 0;"
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
      "}, %64, %65, p, 1, 1, %67, %68; }"
      : FASTNET_32_SUMS(0), FASTNET_32_SUMS(32)
      : "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{kTransposeA}), "n"(int{kTransposeB}));
}

template <bool kTransposeA, bool kTransposeB>
__device__ __forceinline__ void wgmma(float (&sums)[96], uint64_t a, uint64_t b, bool accumulate) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %98, 0;"
      "wgmma.mma_async.sync.aligned.m64n192k16.f32.bf16.bf16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "
      "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, "
      "%87, %88, %89, %90, %91, %92, %93, %94, %95"
      "}, %96, %97, p, 1, 1, %99, %100; }"
      : FASTNET_32_SUMS(0), FASTNET_32_SUMS(32), FASTNET_32_SUMS(64)
      : "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{kTransposeA}), "n"(int{kTransposeB}));
}

__device__ __forceinline__ void begin_wgmma_group() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void end_wgmma_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most kPending groups are under way.
template <int kPending>
__device__ __forceinline__ void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from reading sums before the wait that completes them.
template <int N>
__device__ __forceinline__ void fence_sums(float (&sums)[N]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// Stores four 8 x 8 fragments, transposed. Lane l gives the place of row l % 8 of number l / 8.
__device__ __forceinline__ void store_transposed(uint32_t to, const uint32_t (&f)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3])
               : "memory");
}

// A warpgroup that needs few registers gives them to the others.
template <int kCount>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

#endif

}  // namespace fastnet::cuda
