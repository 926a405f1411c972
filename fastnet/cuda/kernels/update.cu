// One pass over the flat buffers updates the weights and writes their working copy.

#include <algorithm>
#include <map>
#include <utility>

#include "fastnet/core/error.h"
#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/muon.h"
#include "fastnet/cuda/kernels/update.h"
#include "fastnet/cuda/kernels/update_arguments.cuh"
#include "fastnet/cuda/runtime/device.h"

namespace fastnet::cuda {
namespace {

using op::Hyperparameters;

constexpr int kWidth = 4;  // 16 bytes of fp32 a thread

// Hyperparameters travel as the launch's arguments, which hold 4 KB, so they cost no copy of their
// own.
constexpr int kSlicesPerLaunch = 60;

struct Slices {
  int64_t begin = 0;
  int count = 0;
  int64_t ends[kSlicesPerLaunch];
  Hyperparameters hyperparameters[kSlicesPerLaunch];
  bool copy_only[kSlicesPerLaunch];  // it is frozen, or another kernel has updated it

  __device__ int find(int64_t element) const {
    int low = 0;
    for (int high = count - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (element < ends[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads) update_kernel(const __grid_constant__ UpdateArguments u,
                                                          const __grid_constant__ Slices slices) {
  const int64_t at = slices.begin + (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  if (at >= slices.ends[slices.count - 1]) return;
  Floats<kWidth> w = load<kWidth>(u.w + at);
  Floats<kWidth> m = load<kWidth>(u.m + at);
  Floats<kWidth> g = load<kWidth>(static_cast<const T*>(u.gradient) + at);
  const float squared_norm = u.squared_norm();
  const int slice = slices.find(at);

  // A tensor starts at a multiple of 256 elements, so a warp takes one branch.
  if (isfinite(squared_norm) && !slices.copy_only[slice]) {
    const Hyperparameters& h = slices.hyperparameters[slice];
    const float clip = clip_factor(squared_norm, u.clip_norm);
    for (int i = 0; i < kWidth; ++i) g[i] = clip * g[i] + h.weight_decay * w[i];
    if (u.seen != nullptr) {
      const Floats<kWidth> seen = load<kWidth>(u.seen + at);
      Floats<kWidth> v = load<kWidth>(u.v + at);
      for (int i = 0; i < kWidth; ++i) g[i] = op::gap_aware(h, g[i], w[i] - seen[i], m[i], v[i]);
      store(u.v + at, v);
    }
    if (h.kind == Hyperparameters::Kind::adamw) {
      Floats<kWidth> v = load<kWidth>(u.v + at);
      for (int i = 0; i < kWidth; ++i) op::adamw(h, g[i], w[i], m[i], v[i]);
      store(u.v + at, v);
    } else if (h.kind == Hyperparameters::Kind::nesterov) {
      for (int i = 0; i < kWidth; ++i) op::nesterov(h, g[i], w[i], m[i]);
    } else {
      for (int i = 0; i < kWidth; ++i) op::sgd(h, g[i], w[i], m[i]);
    }
    store(u.w + at, w);
    store(u.m + at, m);
  }
  if (u.seen != nullptr) store(u.seen + at, w);
  if (u.working != nullptr) store(static_cast<T*>(u.working) + at, w);
}

// A block per row.
__global__ void constrain_kernel(const __grid_constant__ UpdateArguments u, NormConstraint limit,
                                 int64_t offset, int64_t size, DType type) {
  using Limit = NormConstraint::Kind;
  if (!isfinite(u.squared_norm())) return;
  const int64_t start = offset + blockIdx.x * size;
  float* w = u.w + start;
  const bool centred = limit.kind == Limit::centred;
  const float mean = centred ? block_sum(size, [&](int64_t i) { return w[i]; }) / size : 0;
  float norm = sqrtf(block_sum(size, [&](int64_t i) { return (w[i] - mean) * (w[i] - mean); }));
  if (centred) norm /= size;
  const float least = limit.kind == Limit::exact ? limit.max : (centred ? limit.min : 0);
  const float wanted = fminf(fmaxf(norm, least), limit.max);
  if (norm == 0 || wanted == norm) return;

  for (int64_t i = threadIdx.x; i < size; i += kThreads) {
    w[i] *= wanted / norm;
    if (u.seen != nullptr) u.seen[start + i] = w[i];
    if (u.working != nullptr) AnyTensor{u.working, type}.set(start + i, w[i]);
  }
}

// A state's merge rate is its slice's lr. `shift` leads from an element's place in the
// master's buffer to its place, as fp32, in a gradient or a working copy.
__global__ void merge_kernel(const __grid_constant__ UpdateArguments u,
                             const __grid_constant__ Slices slices, int64_t shift) {
  const int64_t at = slices.begin + int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at >= slices.ends[slices.count - 1]) return;
  const float observed = static_cast<const float*>(u.gradient)[at + shift];
  float& state = u.w[at];
  if (isfinite(u.squared_norm()))
    state += slices.hyperparameters[slices.find(at)].lr * (observed - state);
  if (u.seen != nullptr) u.seen[at] = state;
  if (u.working != nullptr) static_cast<float*>(u.working)[at + shift] = state;
}

void launch_convert(const float* from, AnyTensor to, int64_t size, cudaStream_t stream) {
  each(size / kWidth, stream,
       [=] __device__(int64_t i) { to.set(i * kWidth, load<kWidth>(from + i * kWidth)); });
}

// out = a x + b y, for `size` elements.
void launch_combine(AnyTensor out, float a, AnyTensor x, float b, AnyTensor y, int64_t size,
                    cudaStream_t stream) {
  each(size / kWidth, stream, [=] __device__(int64_t i) {
    Floats<kWidth> sum = x.pack<kWidth>(i * kWidth);
    const Floats<kWidth> other = y ? y.pack<kWidth>(i * kWidth) : Floats<kWidth>{};
    for (int k = 0; k < kWidth; ++k) sum[k] = a * sum[k] + b * other[k];
    out.set(i * kWidth, sum);
  });
}

constexpr int kPartialSums = 512;

__global__ void squares_kernel(const float* x, int64_t size, float* partial_sums) {
  const int64_t begin = size * blockIdx.x / kPartialSums;
  const int64_t end = size * (blockIdx.x + 1) / kPartialSums;
  const float sum = block_sum(end - begin, [=](int64_t i) { return x[begin + i] * x[begin + i]; });
  if (threadIdx.x == 0) partial_sums[blockIdx.x] = sum;
}

__global__ void total_kernel(const float* partial_sums, float* out) {
  const float sum = block_sum(kPartialSums, [=](int64_t i) { return partial_sums[i]; });
  if (threadIdx.x == 0) *out = sum;
}

class GpuUpdater final : public Updater {
 public:
  GpuUpdater(const ParamLayout& layout, DType type, Device* device, Libraries* libraries)
      : layout_(layout), type_(type), device_(device), libraries_(libraries) {}

  void apply(const Update& whole_update, Bucket bucket, Queue& queue) override {
    const NvtxRange range("update");
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    const UpdateArguments update(whole_update);
    std::vector<Hyperparameters> all = op::hyperparameters_of(whole_update);
    all.resize(layout_.params().size());
    for (size_t i = 0; i < all.size(); ++i) {
      const ParamInfo& param = layout_.params()[i];
      if (param.is_state) all[i].lr = op::merge_rate(param.merge_rate, whole_update.batches);
    }
    if (std::ranges::count(all, Hyperparameters::Kind::muon, &Hyperparameters::kind) > 0) {
      muon_.try_emplace({bucket.begin, bucket.end}, device(), *libraries_, layout_, bucket, type_)
          .first->second.apply(whole_update, all, stream);
    }
    for_slices(all, bucket, false, [&](const Slices& slices, int64_t size) {
      with_type(type_, [&]<class T>(T) {
        update_kernel<T>
            <<<ceil_div<int64_t>(size, kThreads * kWidth), kThreads, 0, stream>>>(update, slices);
      });
    });
    for_slices(all, bucket, true, [&](const Slices& slices, int64_t size) {
      const int64_t shift = layout_.byte_offset(slices.begin, type_) / sizeof(float) - slices.begin;
      merge_kernel<<<ceil_div<int64_t>(size, kThreads), kThreads, 0, stream>>>(update, slices,
                                                                               shift);
    });
    for (const ParamInfo& param : layout_.params()) {
      const NormConstraint limit = param.learning.constraint;
      if (limit.kind == NormConstraint::Kind::none || param.frozen || param.is_state ||
          !holds(bucket, param))
        continue;
      constrain_kernel<<<param.rows, kThreads, 0, stream>>>(update, limit, param.offset,
                                                            param.row.size(), type_);
    }
    check(cudaGetLastError(), "launching the update");
  }

  void publish(const float* weights, void* working, Queue& queue) override {
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    const int64_t trained = layout_.trained_size();
    launch_convert(weights, {working, type_}, trained, stream);
    launch_convert(weights + trained,
                   {static_cast<char*>(working) + layout_.byte_offset(trained, type_)},
                   layout_.size() - trained, stream);
    check(cudaGetLastError(), "publishing the weights");
  }

  void combine(void* out, DType type, op::Term x, op::Term y, Queue& queue) override {
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    const int64_t trained = layout_.trained_size();
    for (const bool state : {false, true}) {
      const auto part = [&](const void* data, DType stored) {
        if (data == nullptr) return AnyTensor{};
        char* start = static_cast<char*>(const_cast<void*>(data));
        return state ? AnyTensor{start + layout_.byte_offset(trained, stored)}
                     : AnyTensor{start, stored};
      };
      launch_combine(part(out, type), x.scale, part(x.data, x.type), y.scale, part(y.data, y.type),
                     state ? layout_.size() - trained : trained, stream);
    }
    check(cudaGetLastError(), "summing gradients");
  }

  void squared_norm(const float* x, float* out, Queue& queue) override {
    if (partial_sums_.data() == nullptr)
      partial_sums_ = device().allocate(kPartialSums * sizeof(float));
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    squares_kernel<<<kPartialSums, kThreads, 0, stream>>>(x, layout_.trained_size(),
                                                          partial_sums_.as<float>());
    total_kernel<<<1, kThreads, 0, stream>>>(partial_sums_.as<float>(), out);
    check(cudaGetLastError(), "measuring a gradient");
  }

 private:
  Device& device() const {
    if (device_ == nullptr)
      throw Error("this updater has no device; make it with Backend::make_updater");
    return *device_;
  }

  static bool holds(Bucket bucket, const ParamInfo& param) {
    return param.offset >= bucket.begin && param.offset < bucket.end;
  }

  // Calls launch(slices, elements) until the bucket's state, or all the rest of it, is covered.
  template <class Launch>
  void for_slices(const std::vector<Hyperparameters>& all, Bucket bucket, bool state,
                  Launch launch) const {
    Slices slices;
    const auto flush = [&] {
      if (slices.count > 0) launch(slices, slices.ends[slices.count - 1] - slices.begin);
      slices.count = 0;
    };
    for (size_t i = 0; i < layout_.params().size(); ++i) {
      const ParamInfo& param = layout_.params()[i];
      if (param.is_state != state || !holds(bucket, param)) continue;
      if (slices.count == kSlicesPerLaunch) flush();
      if (slices.count == 0) slices.begin = param.offset;
      slices.ends[slices.count] = param.offset + round_up(param.size(), ParamLayout::kAlignment);
      slices.hyperparameters[slices.count] = all[i];
      slices.copy_only[slices.count++] = param.frozen || all[i].kind == Hyperparameters::Kind::muon;
    }
    flush();
  }

  ParamLayout layout_;
  DType type_;
  Device* device_;
  Libraries* libraries_;
  std::map<std::pair<int64_t, int64_t>, MuonUpdate> muon_;  // by bucket, each made on first use
  Buffer partial_sums_;
};

}  // namespace

std::unique_ptr<Updater> make_updater(const ParamLayout& params, DType compute_type, Device* device,
                                      Libraries* libraries) {
  return std::make_unique<GpuUpdater>(params, compute_type, device, libraries);
}

}  // namespace fastnet::cuda
