

#include <algorithm>
#include <cstring>
#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/cuda/all_reduce.h"
#include "fastnet/cuda/device.h"
#include "fastnet/cuda/elements.cuh"
#include "fastnet/cuda/run_time_library.h"

namespace fastnet::cuda {
namespace {

// The little of NCCL 2's stable interface that we call, so that building needs none of its files.
struct UniqueId {
  char bytes[128];
};
using Communicator = struct OpaqueCommunicator*;
using InitRank = int(Communicator*, int size, UniqueId, int rank);
using Reduce = int(const void*, void*, size_t, int type, int op, Communicator, cudaStream_t);
using GetAsyncError = int(Communicator, int*);
constexpr int kSum = 0;
constexpr int kFloat32 = 7;
constexpr int kBfloat16 = 9;

struct Library {
  RunTimeLibrary file{"libnccl.so.2"};
  const char* (*error_string)(int) = file.find<const char*(int)>("ncclGetErrorString");
  int (*get_unique_id)(UniqueId*) = file.find<int(UniqueId*)>("ncclGetUniqueId");
  InitRank* init_rank = file.find<InitRank>("ncclCommInitRank");
  Reduce* all_reduce = file.find<Reduce>("ncclAllReduce");
  GetAsyncError* get_async_error = file.find<GetAsyncError>("ncclCommGetAsyncError");
  int (*abort)(Communicator) = file.find<int(Communicator)>("ncclCommAbort");
};

const Library& nccl() {
  static const Library library;
  return library;
}

void check_nccl(int result, const char* call) {
  if (result == 0) return;
  throw Error(std::string(call) + " failed: " + nccl().error_string(result) +
              "; NCCL_DEBUG=WARN says more");
}

// Unlike ncclCommDestroy, this never waits for another rank.
void abort_communicator(Communicator communicator) { nccl().abort(communicator); }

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

__global__ void norm_total_kernel(const float* parts, float* squared_norm) {
  const float total = block_sum(kNormBlocks, [&](int i) { return parts[i]; });
  if (threadIdx.x == 0) *squared_norm = total;
}

class NcclAllReduce final : public AllReduce {
 public:
  NcclAllReduce(GpuDevice& device, ParamLayout params, DType type, void* gradient,
                const NcclGroup& group)
      : params_(std::move(params)),
        type_(type),
        gradient_(static_cast<std::byte*>(gradient)),
        queue_(device.index(), Priority::high),
        done_(device.index()),
        parts_(device.allocate(kNormBlocks * sizeof(float))),
        squared_norm_(device.allocate_pinned(sizeof(float))) {
    UniqueId id{};
    std::memcpy(id.bytes, group.id.data(), std::min(group.id.size(), sizeof(id)));
    Communicator communicator = nullptr;
    check_nccl(nccl().init_rank(&communicator, group.size, id, group.rank), "ncclCommInitRank");
    communicator_.reset(communicator);
  }

  void add(Bucket bucket, float weight, Event& written) override {
    queue_.wait(written);
    const int64_t state = std::clamp(params_.trained_size(), bucket.begin, bucket.end);
    reduce({bucket.begin, state}, type_, weight);
    reduce({state, bucket.end}, DType::f32, weight);
    norm_queued_ = false;
  }

  std::optional<float> poll() override {
    if (!std::exchange(norm_queued_, true)) queue_norm();
    if (done_.ready()) return *squared_norm_.as<float>();
    int result = 0;
    check_nccl(nccl().get_async_error(communicator_.get(), &result), "ncclCommGetAsyncError");
    check_nccl(result, "an all-reduce");
    return std::nullopt;
  }

 private:
  void* at(int64_t element) const { return gradient_ + params_.byte_offset(element, type_); }

  void reduce(Bucket range, DType type, float weight) {
    const int64_t size = range.end - range.begin;
    if (size == 0) return;
    void* data = at(range.begin);
    if (weight != 1) launch_scale({data, type}, size, weight, queue_.stream());
    check_nccl(nccl().all_reduce(data, data, size, type == DType::bf16 ? kBfloat16 : kFloat32, kSum,
                                 communicator_.get(), queue_.stream()),
               "ncclAllReduce");
  }

  void queue_norm() {
    const int64_t trained = params_.trained_size();
    norm_parts_kernel<<<kNormBlocks, kThreads, 0, queue_.stream()>>>(
        {gradient_, type_}, trained / kPack, static_cast<const float*>(at(trained)),
        params_.size() - trained, parts_.as<float>());
    norm_total_kernel<<<1, kThreads, 0, queue_.stream()>>>(parts_.as<float>(),
                                                           squared_norm_.as<float>());
    check(cudaGetLastError(), "launching the all-reduce");
    queue_.record(done_);
  }

  ParamLayout params_;
  DType type_;
  std::byte* gradient_;
  GpuQueue queue_;
  GpuEvent done_;
  Buffer parts_;
  Buffer squared_norm_;
  bool norm_queued_ = false;
  // Last, so that a kernel that waits for a dead rank is ended before anything waits for it.
  Owner<Communicator, abort_communicator> communicator_;
};

}  // namespace

std::string nccl_obstacle() { return nccl().file.usable() ? "" : "libnccl.so.2 cannot be loaded"; }

std::string make_nccl_id() {
  UniqueId id{};
  check_nccl(nccl().get_unique_id(&id), "ncclGetUniqueId");
  return {id.bytes, sizeof(id)};
}

std::unique_ptr<AllReduce> make_nccl_all_reduce(Device& device, const ParamLayout& params,
                                                DType type, void* gradient,
                                                const NcclGroup& group) {
  return std::make_unique<NcclAllReduce>(dynamic_cast<GpuDevice&>(device), params, type, gradient,
                                         group);
}

}  // namespace fastnet::cuda
