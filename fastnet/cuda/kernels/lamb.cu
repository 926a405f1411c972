// A block per chunk of a tensor. Partial sums are added in a fixed order, so results repeat.

#include <utility>

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/lamb.h"
#include "fastnet/cuda/kernels/update_arguments.cuh"

namespace fastnet::cuda {
namespace {

constexpr int kChunk = 16 * kThreads;
constexpr int kTensorsPerLaunch = 40;  // arguments hold 4 KB

struct LambTensor {
  op::Hyperparameters h;
  int first_block;  // of this launch
  int first_chunk;  // of the partial sums
  int chunks;
  int64_t begin;
  int64_t end;
};

struct LambTensors {
  int count = 0;
  int blocks = 0;
  LambTensor all[kTensorsPerLaunch];

  __device__ const LambTensor& of_this_block() const {
    int i = 0;
    while (i + 1 < count && all[i + 1].first_block <= static_cast<int>(blockIdx.x)) ++i;
    return all[i];
  }
};

template <class Body>
__device__ void each_of_chunk(const LambTensor& tensor, Body body) {
  const int64_t begin = tensor.begin + int64_t{kChunk} * (blockIdx.x - tensor.first_block);
#pragma unroll 4
  for (int i = threadIdx.x; i < kChunk; i += kThreads) {
    if (begin + i < tensor.end) body(begin + i);
  }
}

__global__ void lamb_moments(const __grid_constant__ UpdateArguments u,
                             const __grid_constant__ LambTensors tensors, DType type,
                             float2* partial_sums) {
  if (!isfinite(u.squared_norm())) return;
  const LambTensor& tensor = tensors.of_this_block();
  const AnyTensor gradient{const_cast<void*>(u.gradient), type};
  const float clip = clip_factor(u.squared_norm(), u.clip_norm);
  float weights = 0;
  float steps = 0;
  each_of_chunk(tensor, [&](int64_t i) {
    const float w = u.w[i];
    float m = u.m[i];
    float v = u.v[i];
    op::adam_moments(tensor.h, clip * gradient[i], m, v);
    const float step = op::adamw_step(tensor.h, w, m, v);
    u.m[i] = m;
    u.v[i] = v;
    weights += w * w;
    steps += step * step;
  });
  const auto add = [](float a, float b) { return a + b; };
  const float2 sums{block_reduce(weights, add), block_reduce(steps, add)};
  if (threadIdx.x == 0) partial_sums[tensor.first_chunk + blockIdx.x - tensor.first_block] = sums;
}

__global__ void lamb_step(const __grid_constant__ UpdateArguments u,
                          const __grid_constant__ LambTensors tensors, const float2* partial_sums) {
  if (!isfinite(u.squared_norm())) return;
  const LambTensor& tensor = tensors.of_this_block();
  const float2* sums = partial_sums + tensor.first_chunk;
  const float weights = block_sum(tensor.chunks, [=](int64_t i) { return sums[i].x; });
  const float steps = block_sum(tensor.chunks, [=](int64_t i) { return sums[i].y; });
  const float trust = op::lamb_trust_ratio(tensor.h, weights, steps);
  each_of_chunk(tensor, [&](int64_t i) {
    u.w[i] -= trust * op::adamw_step(tensor.h, u.w[i], u.m[i], u.v[i]);
  });
}

}  // namespace

LambUpdate::LambUpdate(Device& device, ParamLayout params, DType type)
    : params_(std::move(params)), type_(type), first_chunks_{0} {
  for (const ParamInfo& param : params_.params()) {
    first_chunks_.push_back(first_chunks_.back() + ceil_div<int64_t>(param.size(), kChunk));
  }
  partial_sums_ = device.allocate(first_chunks_.back() * sizeof(float2));
}

void LambUpdate::apply(const Update& update, const std::vector<op::Hyperparameters>& all,
                       Bucket bucket, cudaStream_t stream) const {
  const UpdateArguments arguments(update);
  float2* sums = partial_sums_.as<float2>();
  LambTensors tensors;
  const auto flush = [&] {
    if (tensors.blocks == 0) return;
    lamb_moments<<<tensors.blocks, kThreads, 0, stream>>>(arguments, tensors, type_, sums);
    lamb_step<<<tensors.blocks, kThreads, 0, stream>>>(arguments, tensors, sums);
    tensors.count = tensors.blocks = 0;
  };
  for (size_t p = 0; p < all.size(); ++p) {
    const ParamInfo& param = params_.params()[p];
    if (all[p].kind != op::Hyperparameters::Kind::lamb) continue;
    if (param.offset < bucket.begin || param.offset >= bucket.end) continue;
    const int chunks = first_chunks_[p + 1] - first_chunks_[p];
    tensors.all[tensors.count++] = {all[p], tensors.blocks, first_chunks_[p],
                                    chunks, param.offset,   param.offset + param.size()};
    tensors.blocks += chunks;
    if (tensors.count == kTensorsPerLaunch) flush();
  }
  flush();
}

}  // namespace fastnet::cuda
