#include <algorithm>
#include <deque>
#include <utility>

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/runtime/device.h"
#include "fastnet/cuda/runtime/nccl.h"
#include "fastnet/cuda/runtime/nccl_communicator.h"
#include "fastnet/graph/backend.h"

namespace fastnet::cuda {
namespace {

constexpr int kNormBlocks = 1024;

void launch_scale(AnyTensor values, int64_t size, float factor, cudaStream_t stream) {
  each(size / kPack, stream, [=] __device__(int64_t i) {
    Floats<kPack> pack = values.pack<kPack>(i * kPack);
    for (int j = 0; j < kPack; ++j) pack[j] *= factor;
    values.set(i * kPack, pack);
  });
}

// Observed state adds nothing to the norm, unless it is not finite.
__global__ void norm_parts_kernel(AnyTensor trained, int64_t packs, const float* state,
                                  int64_t state_size, float* parts) {
  const int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  float sum = 0;
  for (int64_t i = first; i < packs; i += kNormBlocks * kThreads) {
    const Floats<kPack> pack = trained.pack<kPack>(i * kPack);
    for (int j = 0; j < kPack; ++j) sum += pack[j] * pack[j];
  }
  for (int64_t i = first; i < state_size; i += kNormBlocks * kThreads) sum += 0 * state[i];
  const float total = block_sum(kThreads, [&](int) { return sum; });
  if (threadIdx.x == 0) parts[blockIdx.x] = total;
}

// In pinned memory, where the host and the device both see it.
struct Results {
  static constexpr int kSteps = Executor::kMaxStepsInFlight;
  float squared_norms[kSteps];
  volatile int cancelled;
};

__global__ void norm_total_kernel(const float* parts, float* for_update, Results* results,
                                  int slot) {
  const float total = block_sum(kNormBlocks, [&](int i) { return parts[i]; });
  if (threadIdx.x != 0) return;
  *for_update = results->cancelled != 0 ? AllReduce::kCancelled : total;
  results->squared_norms[slot] = *for_update;
}

class NcclAllReduce final : public AllReduce {
 public:
  NcclAllReduce(GpuDevice& device, ParamLayout params, DType type, void* gradient,
                const NcclGroup& group)
      : params_(std::move(params)),
        type_(type),
        gradient_(static_cast<std::byte*>(gradient)),
        queue_(device.index(), Priority::high),
        parts_(device.allocate(kNormBlocks * sizeof(float))),
        squared_norm_(device.allocate(sizeof(float))),
        results_(device.allocate_pinned(sizeof(Results))),
        communicator_(device.index(), group, [this] { results_.as<Results>()->cancelled = 1; }) {
    for (int i = 0; i < Results::kSteps; ++i) done_.emplace_back(device.index());
  }

  void add(Bucket bucket, float weight, Event& written) override {
    queue_.wait(written);
    const int64_t state = std::clamp(params_.trained_size(), bucket.begin, bucket.end);
    reduce({bucket.begin, state}, type_, weight);
    reduce({state, bucket.end}, DType::f32, weight);
    norm_queued_ = false;
  }

  const float* join(Queue& queue) override {
    queue_norm();
    queue.wait(done_[(queued_ - 1) % Results::kSteps]);
    return squared_norm_.as<float>();
  }

  std::optional<float> poll() override {
    queue_norm();
    const int64_t slot = finished_ % Results::kSteps;
    if (finished_ < queued_ && done_[slot].ready()) {
      const float squared_norm = results_.as<Results>()->squared_norms[slot];
      // A sum that the watchdog has ended is a fault, and not a gradient.
      if (squared_norm == kCancelled && !cancelled_) communicator_.check();
      ++finished_;
      return squared_norm;
    }
    if (!cancelled_) communicator_.check();
    return std::nullopt;
  }

  void cancel() override {
    cancelled_ = true;
    communicator_.abort();
  }

 private:
  void* at(int64_t element) const { return gradient_ + params_.byte_offset(element, type_); }

  void reduce(Bucket range, DType type, float weight) {
    const int64_t size = range.end - range.begin;
    if (size == 0) return;
    void* data = at(range.begin);
    if (weight != 1) launch_scale({data, type}, size, weight, queue_.stream());
    communicator_.sum(data, size, type == DType::bf16 ? ncclBfloat16 : ncclFloat32,
                      queue_.stream());
  }

  void queue_norm() {
    if (std::exchange(norm_queued_, true)) return;
    const auto slot = static_cast<int>(queued_++ % Results::kSteps);
    const int64_t trained = params_.trained_size();
    norm_parts_kernel<<<kNormBlocks, kThreads, 0, queue_.stream()>>>(
        {gradient_, type_}, trained / kPack, static_cast<const float*>(at(trained)),
        params_.size() - trained, parts_.as<float>());
    norm_total_kernel<<<1, kThreads, 0, queue_.stream()>>>(
        parts_.as<float>(), squared_norm_.as<float>(), results_.as<Results>(), slot);
    check(cudaGetLastError(), "launching the all-reduce");
    queue_.record(done_[slot]);
  }

  ParamLayout params_;
  DType type_;
  std::byte* gradient_;
  GpuQueue queue_;
  std::deque<GpuEvent> done_;
  Buffer parts_;
  Buffer squared_norm_;  // the next sum waits for the backward pass, and so for this one's update
  Buffer results_;
  int64_t queued_ = 0;  // sums
  int64_t finished_ = 0;
  bool norm_queued_ = true;
  bool cancelled_ = false;
  // Last, so that a kernel that waits for a dead rank is ended before anything waits for it.
  NcclCommunicator communicator_;
};

}  // namespace

std::unique_ptr<AllReduce> make_nccl_all_reduce(Device& device, const ParamLayout& params,
                                                DType type, void* gradient,
                                                const NcclGroup& group) {
  return std::make_unique<NcclAllReduce>(dynamic_cast<GpuDevice&>(device), params, type, gradient,
                                         group);
}

}  // namespace fastnet::cuda
