#include "fastnet/cuda/io/resample.h"
#include "fastnet/cuda/runtime/handles.h"

namespace fastnet::cuda {
namespace {

constexpr int kResampleThreads = 256;

// The triangle of source pixels that make one output pixel, along one axis.
struct Triangle {
  float centre;
  float radius;
  int first;
  int last;  // below `first` outside the scaled image

  __device__ Triangle(const AxisCut& extent, bool reflect, int output) {
    int position = output + extent.offset;
    if (reflect) position = reflected_position(position, extent.scaled);
    const float step = static_cast<float>(extent.length) / extent.scaled;
    centre = extent.begin + (position + 0.5F) * step - 0.5F;
    radius = fmaxf(step, 1);
    first = max(extent.begin, static_cast<int>(floorf(centre - radius)) + 1);
    last = min(extent.begin + extent.length, static_cast<int>(ceilf(centre + radius))) - 1;
    if (position < 0 || position >= extent.scaled) last = first - 1;
  }

  __device__ float weight(int source) const { return radius - fabsf(source - centre); }
};

// N channels of one output pixel, from the source's channel `first` on.
template <int N>
__device__ void interpolate(const ResampleTask& task, const Triangle& rows, const Triangle& columns,
                            int first, uint8_t* out) {
  float sums[N] = {};
  float total = 0;
  for (int y = rows.first; y <= rows.last; ++y) {
    const uint8_t* line = task.pixels + y * task.row_bytes + first;
    for (int x = columns.first; x <= columns.last; ++x) {
      const float weight = rows.weight(y) * columns.weight(x);
      for (int c = 0; c < N; ++c) sums[c] += weight * line[task.channels * x + c];
      total += weight;
    }
  }
  const float scale = total > 0 ? 1 / total : 0;
  for (int c = 0; c < N; ++c) out[c] = static_cast<uint8_t>(sums[c] * scale + 0.5F);
}

__global__ void resample_images(const ResampleTask* tasks, Shape shape) {
  const int position = blockIdx.y * kResampleThreads + threadIdx.x;
  if (position >= shape.positions()) return;
  const ResampleTask task = tasks[blockIdx.x];
  const Triangle rows(task.cut.rows, task.cut.reflect, position / shape.width);
  const Triangle columns(task.cut.columns, task.cut.reflect, position % shape.width);
  uint8_t* out = task.out + position * shape.channels;
  if (task.channels != 3) {
    for (int c = 0; c < shape.channels; ++c) {
      interpolate<1>(task, rows, columns, task.channels == 1 ? 0 : c, out + c);
    }
  } else if (shape.channels == 3) {
    interpolate<3>(task, rows, columns, 0, out);
  } else {
    uint8_t rgb[3];
    interpolate<3>(task, rows, columns, 0, rgb);
    *out = luma_of(rgb);
  }
}

}  // namespace

void launch_resample(const ResampleTask* tasks, int count, Shape shape, cudaStream_t stream) {
  const dim3 blocks(count, ceil_div<int64_t>(shape.positions(), kResampleThreads));
  resample_images<<<blocks, kResampleThreads, 0, stream>>>(tasks, shape);
  check(cudaGetLastError(), "resampling images");
}

}  // namespace fastnet::cuda
