#pragma once

namespace fastnet::cuda {

inline constexpr int kThreads = 256;  // in a block
inline constexpr int kPack = 8;       // channels that a thread moves at once: 16 bytes of bf16
inline constexpr int kElementwiseBlocksPerSm =
    4;  // enough loads in flight, at 64 registers a thread

}  // namespace fastnet::cuda
