#pragma once

// The instructions of a GEMM on tensor cores, which every GPU from sm_80 on has.

#include "fastnet/cuda/kernels/elements.cuh"

namespace fastnet::cuda {

// Copies 16 bytes to shared memory, or zeros if not `inside`.
__device__ __forceinline__ void copy_async(uint32_t to, const bf16* matrix, int64_t index,
                                           bool inside) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to),
               "l"(matrix + (inside ? index : 0)), "r"(inside ? 16 : 0)
               : "memory");
}

template <bool kTransposed>
__device__ __forceinline__ void load_fragments(uint32_t (&f)[4], uint32_t from) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(from));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(from));
  }
}

// sums (16 x 8) += a (16 x 16) b (16 x 8)
__device__ __forceinline__ void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Where a row's pack lies in a matrix in shared memory. Packs are permuted, so that those of eight
// neighbouring rows fall into different banks.
template <int kPacks>
__device__ __forceinline__ uint32_t swizzled(int row, int pack) {
  return (row * kPacks + (pack ^ (kPacks == 4 ? row / 2 % 4 : row % 8))) * 16;
}

// Starts to copy kRows x kPacks packs of a matrix, from `top` and `left`, with zeros past its
// edges.
template <int kRows, int kPacks>
__device__ __forceinline__ void copy_tile(uint32_t to, const bf16* matrix, int top, int rows,
                                          int left, int columns) {
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int column = left + thread % kPacks * kPack;
#pragma unroll
  for (int turn = 0; turn < kRows * kPacks / kThreads; ++turn) {
    const int row = turn * (kThreads / kPacks) + thread / kPacks;
    copy_async(to + swizzled<kPacks>(row, thread % kPacks), matrix,
               int64_t{top + row} * columns + column, top + row < rows && column < columns);
  }
}

__device__ __forceinline__ void end_copy_group() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most kPending groups are under way, for every thread of the block.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  __syncthreads();
}

}  // namespace fastnet::cuda
