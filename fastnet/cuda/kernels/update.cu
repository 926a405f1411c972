// One pass over the flat buffers updates the weights and writes their working copy.

#include <algorithm>

#include "fastnet/cuda/kernels/elements.cuh"
#include "fastnet/cuda/kernels/update.h"
#include "fastnet/cuda/runtime/device.h"

namespace fastnet::cuda {
namespace {

constexpr int kWidth = 4;  // 16 bytes of fp32 a thread

// Rates travel as the launch's arguments, which hold 4 KB, so they cost no copy of their own.
constexpr int kSlicesPerLaunch = 96;

struct Slices {
  int64_t begin = 0;
  int count = 0;
  int64_t ends[kSlicesPerLaunch];
  UpdateCoefficients coefficients[kSlicesPerLaunch];
  bool frozen[kSlicesPerLaunch];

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

__device__ float squared_norm(const Update& u) {
  return u.squared_norm != nullptr ? *u.squared_norm : u.known_squared_norm;
}

enum class Kind { momentum, gap_aware, adam };

template <class T, Kind kKind>
__global__ void __launch_bounds__(kThreads)
    update_kernel(const __grid_constant__ Update u, const __grid_constant__ Slices slices) {
  const int64_t at = slices.begin + (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  if (at >= slices.ends[slices.count - 1]) return;
  Floats<kWidth> w = load<kWidth>(u.weights + at);
  Floats<kWidth> v = load<kWidth>(u.velocity + at);
  const Floats<kWidth> g = load<kWidth>(static_cast<const T*>(u.gradient) + at);
  const float norm = squared_norm(u);
  const int slice = slices.find(at);

  if (isfinite(norm) && !slices.frozen[slice]) {
    const UpdateCoefficients c = slices.coefficients[slice];
    const float clip = clip_factor(norm, u.clip_norm);
    Floats<kWidth> d;
    for (int i = 0; i < kWidth; ++i) d[i] = clip * g[i] + c.decay * w[i];
    Floats<kWidth> seen;
    Floats<kWidth> mean_square;
    if constexpr (kKind == Kind::gap_aware) seen = load<kWidth>(u.seen + at);
    if constexpr (kKind != Kind::momentum) mean_square = load<kWidth>(u.mean_square + at);
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (kKind == Kind::gap_aware) {
        d[i] =
            penalise_gap(c, u.mean_square_correction, d[i], w[i] - seen[i], v[i], mean_square[i]);
      }
      if constexpr (kKind == Kind::adam) {
        descend_adam(u, c, d[i], w[i], v[i], mean_square[i]);
      } else {
        descend(c, d[i], w[i], v[i]);
      }
    }
    if constexpr (kKind != Kind::momentum) store(u.mean_square + at, mean_square);
    store(u.weights + at, w);
    store(u.velocity + at, v);
  }
  if constexpr (kKind == Kind::gap_aware) store(u.seen + at, w);
  if (u.working != nullptr) store(static_cast<T*>(u.working) + at, w);
}

// A block per row.
__global__ void constrain_kernel(const __grid_constant__ Update u, NormConstraint limit,
                                 int64_t offset, int64_t size, DType type) {
  using Limit = NormConstraint::Kind;
  if (!isfinite(squared_norm(u))) return;
  const int64_t start = offset + blockIdx.x * size;
  float* w = u.weights + start;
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

// A state's merge rate is its slice's direct_step. `shift` leads from an element's place in the
// master's buffer to its place, as fp32, in a gradient or a working copy.
__global__ void merge_kernel(const __grid_constant__ Update u,
                             const __grid_constant__ Slices slices, int64_t shift) {
  const int64_t at = slices.begin + int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at >= slices.ends[slices.count - 1]) return;
  const float observed = static_cast<const float*>(u.gradient)[at + shift];
  float& state = u.weights[at];
  if (isfinite(squared_norm(u)))
    state += slices.coefficients[slices.find(at)].direct_step * (observed - state);
  if (u.seen != nullptr) u.seen[at] = state;
  if (u.working != nullptr) static_cast<float*>(u.working)[at + shift] = state;
}

void launch_convert(const float* from, AnyTensor to, int64_t size, cudaStream_t stream) {
  each(size / kWidth, stream,
       [=] __device__(int64_t i) { to.set(i * kWidth, load<kWidth>(from + i * kWidth)); });
}

class GpuUpdater final : public Updater {
 public:
  GpuUpdater(const ParamLayout& layout, DType type) : layout_(layout), type_(type) {}

  void apply(const Update& update, Bucket bucket, Queue& queue) override {
    const NvtxRange range("update");
    cudaStream_t stream = dynamic_cast<GpuQueue&>(queue).stream();
    for_slices(update, bucket, false, [&](const Slices& slices, int64_t size) {
      with_type(type_, [&]<class T>(T) {
        auto kernel = update_kernel<T, Kind::momentum>;
        if (update.mean_square != nullptr) {
          kernel = update.seen != nullptr ? update_kernel<T, Kind::gap_aware>
                                          : update_kernel<T, Kind::adam>;
        }
        kernel<<<ceil_div<int64_t>(size, kThreads * kWidth), kThreads, 0, stream>>>(update, slices);
      });
    });
    for_slices(update, bucket, true, [&](const Slices& slices, int64_t size) {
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

 private:
  static bool holds(Bucket bucket, const ParamInfo& param) {
    return param.offset >= bucket.begin && param.offset < bucket.end;
  }

  // Calls launch(slices, elements) until the bucket's state, or all the rest of it, is covered.
  template <class Launch>
  void for_slices(const Update& update, Bucket bucket, bool state, Launch launch) const {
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
      slices.coefficients[slices.count] =
          state ? UpdateCoefficients{.direct_step = param.merge_rate} : update.coefficients[i];
      slices.frozen[slices.count++] = param.frozen;
    }
    flush();
  }

  ParamLayout layout_;
  DType type_;
};

}  // namespace

std::unique_ptr<Updater> make_updater(const ParamLayout& params, DType compute_type) {
  return std::make_unique<GpuUpdater>(params, compute_type);
}

}  // namespace fastnet::cuda
