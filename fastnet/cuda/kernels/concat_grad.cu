// The gradient of one piece of a concatenation; compiler/concat_gradient.h has the formula.

#include "fastnet/cuda/compiler/concat_gradient.h"
#include "fastnet/cuda/kernels/batch_norm.cuh"

namespace fastnet::cuda {
namespace {

constexpr int kPixelsAtOnce = 2;  // that share a thread's loads of the coefficients

// Each pointer is to the piece's first channel.
template <class T>
struct NormShares {
  int count;
  int columns[kMostPieces];
  const T* g[kMostPieces];
  const float* lines[kMostPieces];
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    concat_grad_kernel(const __grid_constant__ NormShares<T> shares, const BatchInfo* batch,
                       int positions, int rows, int columns, const T* x, T* dx) {
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * kPack;
  if (column >= columns) return;
  int row[kPixelsAtOnce];
  Fetched<T, kPack> input[kPixelsAtOnce];
  for (int k = 0; k < kPixelsAtOnce; ++k) {
    row[k] = min((blockIdx.x * kPixelsAtOnce + k) * blockDim.y + threadIdx.y, rows - 1);
    input[k] = {x, int64_t{row[k]} * columns + column};
  }

  Floats<kPack> sums[kPixelsAtOnce];
  Affine<kPack> line;
#pragma unroll 4
  for (int s = 0; s < shares.count; ++s) {
    const int pitch = shares.columns[s];
    const float* lines = shares.lines[s] + column;
    const Floats<kPack> scale = load<kPack>(lines);
    const Floats<kPack> slope = load<kPack>(lines + pitch);
    const Floats<kPack> offset = load<kPack>(lines + 2 * pitch);
    for (int k = 0; k < kPixelsAtOnce; ++k) {
      const Floats<kPack> g = load<kPack>(shares.g[s] + int64_t{row[k]} * pitch + column);
      for (int i = 0; i < kPack; ++i) sums[k][i] += scale[i] * g[i];
    }
    for (int i = 0; i < kPack; ++i) {
      line.scale[i] += slope[i];
      line.shift[i] += offset[i];
    }
  }

  const int real_rows = batch->count * positions;
  for (int k = 0; k < kPixelsAtOnce; ++k) {
    Floats<kPack> d = line(input[k].floats());
    for (int i = 0; i < kPack; ++i) d[i] = row[k] < real_rows ? d[i] + sums[k][i] : 0;
    store(dx + int64_t{row[k]} * columns + column, d);
  }
}

}  // namespace

Kernel concat_gradient_kernel(std::vector<int> offsets) {
  return [offsets = std::move(offsets)](const KernelArgs& args) {
    const RawTensor& x = args.inputs[0];
    const int positions = static_cast<int>(x.shape.positions());
    const int rows = static_cast<int>(x.rows) * positions;
    const ColumnGrid across(rows, x.shape.channels, 1);
    const dim3 grid(ceil_div<int>(rows, across.block.y * kPixelsAtOnce), across.grid.x);
    with_type(args.type, [&]<class T>(T) {
      NormShares<T> shares{static_cast<int>(offsets.size())};
      for (int s = 0; s < shares.count; ++s) {
        const RawTensor& g = args.inputs[1 + 2 * s];
        shares.columns[s] = g.shape.channels;
        shares.g[s] = static_cast<const T*>(g.data) + offsets[s];
        shares.lines[s] = static_cast<const float*>(args.inputs[2 + 2 * s].data) + offsets[s];
      }
      concat_grad_kernel<<<grid, across.block, 0, static_cast<cudaStream_t>(args.stream)>>>(
          shares, args.batch, positions, rows, x.shape.channels, static_cast<const T*>(x.data),
          static_cast<T*>(args.outputs[0].data));
    });
  };
}

}  // namespace fastnet::cuda
