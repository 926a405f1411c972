#pragma once

// The kernel that writes a tensor of patches, from another tensor or from a batch's pixels.

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/im2col.h"

namespace fastnet::cuda {

// Where an element of an example's patches comes from.
struct Origin {
  int channel;
  int row;
  int column;
  bool inside;  // else it is zero
};

struct Im2colMap {
  Window patch;
  Shape in;
  Shape out;
  int depth;  // channels in a group
  Divisor by_channels, by_width, by_depth, by_patch_width, by_patch_height;

  explicit Im2colMap(const Im2col& im2col)
      : patch(im2col.patch),
        in(im2col.in),
        out(im2col.out),
        depth(im2col.in.channels / im2col.groups),
        by_channels(out.channels),
        by_width(out.width),
        by_depth(depth),
        by_patch_width(patch.size.width),
        by_patch_height(patch.size.height) {}

  __device__ Origin origin(int element) const {
    const auto [pixel, patch_channel] = by_channels.divide(element);
    const auto [i, j] = by_width.divide(pixel);
    const auto [tap, d] = by_depth.divide(patch_channel);
    const auto [line, v] = by_patch_width.divide(tap);
    const auto [group, u] = by_patch_height.divide(line);
    const int channel = group * depth + d;
    const int row = i * patch.stride.height - patch.padding.height + u * patch.dilation.height;
    const int column = j * patch.stride.width - patch.padding.width + v * patch.dilation.width;
    return {
        channel, row, column,
        channel < in.channels && row >= 0 && row < in.height && column >= 0 && column < in.width};
  }
};

constexpr int kAtOnce = 4;

// A thread works out its N origins once, and then uses them for several examples.
// source.prepare(origin) gives what source.read(example, prepared) needs.
template <class T, int N, class Source>
__global__ void __launch_bounds__(kThreads)
    im2col_kernel(const __grid_constant__ Im2colMap map, Source source, T* out, int examples) {
  const int64_t element = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * N;
  if (element >= map.out.size()) return;
  typename Source::Prepared prepared[N];
#pragma unroll
  for (int i = 0; i < N; ++i) prepared[i] = source.prepare(map.origin(element + i));

  // Reading a few examples before storing any keeps more loads in flight.
  for (int first = blockIdx.y * kAtOnce; first < examples; first += gridDim.y * kAtOnce) {
    Floats<N> values[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k)
      values[k] = source.template read<N>(min(first + k, examples - 1), prepared);
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k < examples) store(out + (first + k) * map.out.size() + element, values[k]);
    }
  }
}

template <class T, class Source>
void launch_im2col(const Im2col& im2col, const Source& source, T* out, int examples,
                   int multiprocessors, cudaStream_t stream) {
  constexpr int kBlocksPerSm = 5;  // few, since finding the origins costs more than an example
  const bool packs = im2col.out.size() % kPack == 0;
  const int across = ceil_div<int64_t>(im2col.out.size(), kThreads * (packs ? kPack : 1));
  const int groups = ceil_div(examples, kAtOnce);
  const int turns = ceil_div(groups, ceil_div(multiprocessors * kBlocksPerSm, across));
  const dim3 grid(across, ceil_div(groups, turns));
  const auto kernel = packs ? im2col_kernel<T, kPack, Source> : im2col_kernel<T, 1, Source>;
  kernel<<<grid, kThreads, 0, stream>>>(Im2colMap(im2col), source, out, examples);
}

}  // namespace fastnet::cuda
