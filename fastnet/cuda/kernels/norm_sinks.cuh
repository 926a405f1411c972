#pragma once

// A batch norm's passes, each as a *sink*: what is done with N neighbouring columns of a row once a
// kernel has them in registers. They may come from memory, or fresh from a convolution.
//
//   constants = sink.start(column)                 once for a thread's columns
//   inputs = sink.fetch(constants, row, index)     for several rows, so that the loads overlap
//   sink.use(constants, values, inputs, row, index, totals)
//   sink.prefetch(row, column, index)              a hint, well before the fetch
//
// `index` is that of the first element in a whole tensor. With `kCalls`, any activation will do.
// Twice `kRowsAhead` rows of inputs fit in the registers of implicit_gemm.cuh.

#include "fastnet/cuda/kernels/batch_norm.cuh"
#include "fastnet/cuda/kernels/fused_activation.cuh"

namespace fastnet::cuda {

struct Nothing {};

template <class Byte>
__device__ __forceinline__ Byte* mask_byte(Byte* mask, int64_t index) {
  return mask + static_cast<uint64_t>(index) / kPack;  // unsigned, so that it is a shift
}

// Stores a convolution's output, and sums it and its squares.
template <int kN>
struct StoreMoments {
  static constexpr int N = kN;
  static constexpr int kRowsAhead = 4;
  const StepInput* input;
  int positions;
  bf16* out;  // may be null

  __device__ int start(int /*column*/) const { return input->batch.count * positions; }
  __device__ void prefetch(int /*row*/, int /*column*/, int64_t /*index*/) const {}
  __device__ Nothing fetch(int /*real_rows*/, int /*row*/, int64_t /*index*/) const { return {}; }
  __device__ void use(int real_rows, Floats<N> values, Nothing, int row, int64_t index,
                      PartialSums<N>& totals) const {
    if (out != nullptr) store(out + index, values);
    if (row >= real_rows) return;
    values = rounded<bf16>(values);
    for (int i = 0; i < N; ++i) {
      totals.first[i] += values[i];
      totals.second[i] += values[i] * values[i];
    }
  }
};

// Scales and shifts x, adds the shortcut and applies the activation.
template <class T, int kN, bool kCalls>
struct Normalise {
  static constexpr int N = kN;
  static constexpr int kRowsAhead = 4;
  BatchNormChannels channels;
  const T* shortcut;
  FusedActivation activation;
  T* z;
  T* y;
  uint8_t* mask;

  Normalise(const NormalisePlan& plan, const Context& c)
      : channels(channels_of(plan.norm, c)),
        shortcut(c.at<T>(plan.norm.shortcut)),
        activation(plan.norm.activation),
        z(c.at<T>(plan.norm.z)),
        y(c.at<T>(plan.norm.y)),
        mask(c.at<uint8_t>(plan.mask)) {}

  __device__ Affine<N> start(int column) const { return channels.affine<N>(column); }
  __device__ void prefetch(int /*row*/, int /*column*/, int64_t index) const {
    prefetch_element(shortcut, index);
  }
  __device__ Fetched<T, N> fetch(const Affine<N>&, int /*row*/, int64_t index) const {
    return {shortcut, index};
  }
  __device__ void use(const Affine<N>& affine, Floats<N> values, const Fetched<T, N>& other,
                      int /*row*/, int64_t index, PartialSums<N>& /*totals*/) const {
    values = affine(values);
    if constexpr (std::is_same_v<T, bf16> && N == kPack) {
      if (activation.kind <= FusedActivation::Kind::clamp)
        return use_in_pairs(values, other, index);
    }
    if (shortcut != nullptr) {
      const Floats<N> term = other.floats();
      values = rounded<T>(values);  // as unfused, so that a ReLU passes the same elements
      for (int i = 0; i < N; ++i) values[i] += term[i];
    }
    if (z != nullptr) store(z + index, values);
    activate<kCalls>(activation, values);
    store(y + index, values);
    if (N != kPack || mask == nullptr) return;
    unsigned bits = 0;
    for (int i = 0; i < N; ++i) bits |= (values[i] > 0 ? 1U : 0U) << i;
    *mask_byte(mask, index) = bits;
  }

  // Gives the same bits in half the instructions.
  __device__ void use_in_pairs(const Floats<N>& values, const Fetched<T, N>& other,
                               int64_t index) const {
    __nv_bfloat162 pairs[N / 2];
    const auto store_pairs = [&](T* to) {
      *reinterpret_cast<uint4*>(to) = {bits_of(pairs[0]), bits_of(pairs[1]), bits_of(pairs[2]),
                                       bits_of(pairs[3])};
    };
    for (int i = 0; i < N / 2; ++i) {
      pairs[i] = __hadd2(__floats2bfloat162_rn(values[2 * i], values[2 * i + 1]),
                         pair_of(other.words.values[i]));
    }
    if (z != nullptr) store_pairs(z + index);
    if (activation.kind == FusedActivation::Kind::clamp) {
      const __nv_bfloat162 low = __float2bfloat162_rn(activation.low);
      const __nv_bfloat162 high = __float2bfloat162_rn(activation.high);
      for (auto& pair : pairs) pair = __hmin2_nan(__hmax2_nan(pair, low), high);
    }
    store_pairs(y + index);
    if (mask == nullptr) return;
    unsigned bits = 0;
    for (int i = 0; i < N / 2; ++i) {
      bits |= __hgt2_mask(pairs[i], __nv_bfloat162{}) & 0x20001U << 2 * i;
    }
    *mask_byte(mask, index) = bits | bits >> 16;
  }
};

// Forms g from dy, and sums g and g (x - mean). Without `kResidual` there is no other dy, and the
// activation's slope comes from x. Without `kReadsX` there must be no x.
template <class T, int kN, bool kCalls, bool kResidual, bool kReadsX = true>
struct GradientSums {
  static constexpr int N = kN;
  static constexpr int kRowsAhead = kResidual && kReadsX ? 2 : 4;
  BatchNormChannels channels;
  Pieces x;
  FusedActivation activation;
  const T* other_dy;
  const T* kept;
  const uint8_t* mask;
  T* g;

  GradientSums(const GradientSumsPlan& plan, const Context& c)
      : channels(channels_of(plan.grad, c)),
        x(plan.x, c),
        activation(plan.grad.activation),
        other_dy(c.at<T>(plan.grad.other_dy)),
        kept(c.at<T>(plan.grad.kept)),
        mask(c.at<uint8_t>(plan.mask)),
        g(c.at<T>(plan.grad.g)) {}

  struct Constants {
    Column<T> x;
    Affine<N> affine;
    Floats<N> mean;
    int real_rows;
  };
  struct Inputs {
    Fetched<T, N> x, other_dy, kept;
    unsigned bits = 0;
  };
  __device__ Constants start(int column) const {
    if (!kReadsX || x.count == 0) return {.real_rows = channels.real_rows()};
    return {x.column<T>(column), channels.affine<N>(column), load<N>(channels.mean + column),
            channels.real_rows()};
  }
  __device__ void prefetch(int row, int column, int64_t index) const {
    if (kReadsX && x.count > 0) x.column<T>(column).prefetch(row);
    prefetch_element(other_dy, index);
    prefetch_element(kept, index);
    prefetch_element(mask, index / kPack);
  }
  __device__ Inputs fetch(const Constants& c, int row, int64_t index) const {
    Inputs in{c.x.template fetch<N>(row)};
    if constexpr (kResidual) {
      in.other_dy = {other_dy, index};
      in.kept = {kept, index};
      if (mask != nullptr) in.bits = *mask_byte(mask, index);
    }
    return in;
  }
  __device__ void use(const Constants& c, Floats<N> d, const Inputs& in, int row, int64_t index,
                      PartialSums<N>& totals) const {
    const Floats<N> value = in.x.floats();
    if (kResidual && other_dy != nullptr) {
      const Floats<N> other = in.other_dy.floats();
      for (int i = 0; i < N; ++i) d[i] += other[i];
    }
    if (kResidual && mask != nullptr) {
      for (int i = 0; i < N; ++i) d[i] = (in.bits >> i & 1) != 0 ? d[i] : 0;
    } else if (activation.kind != FusedActivation::Kind::none) {
      const bool is_kept = kResidual && kept != nullptr;
      activate_grad<kCalls>(activation, is_kept ? in.kept.floats() : rounded<T>(c.affine(value)),
                            d);
    }
    if (g != nullptr) store(g + index, d);
    if (row >= c.real_rows) return;
    for (int i = 0; i < N; ++i) {
      totals.first[i] += d[i];
      if (kReadsX) totals.second[i] += d[i] * (value[i] - c.mean[i]);
    }
  }
};

// dx = scale * g + slope * x + offset. `lines` has a row of scales, of slopes and of offsets.
template <class T, int kN, bool kCalls>
struct InputGradient {
  static constexpr int N = kN;
  BatchNormChannels channels;
  Pieces x;
  FusedActivation activation;  // that the values have yet to pass through, to become g
  const float* lines;
  int columns;
  T* dx;

  struct Constants {
    Column<T> x;
    Affine<N> affine;
    Affine<N> line;
    int real_rows;
  };
  __device__ Constants start(int column) const {
    return {x.column<T>(column),
            channels.affine<N>(column),
            {load<N>(lines + columns + column), load<N>(lines + 2 * columns + column)},
            channels.real_rows()};
  }
  __device__ Fetched<T, N> fetch(const Constants& c, int row, int64_t /*index*/) const {
    return c.x.template fetch<N>(row);
  }
  __device__ void use(const Constants& c, Floats<N> d, const Fetched<T, N>& in, int row,
                      int64_t index, PartialSums<N>& /*totals*/) const {
    const Floats<N> value = in.floats();
    if (activation.kind != FusedActivation::Kind::none) {
      activate_grad<kCalls>(activation, rounded<T>(c.affine(value)), d);
    }
    for (int i = 0; i < N; ++i) {
      d[i] = row < c.real_rows ? c.affine.scale[i] * d[i] + c.line(i, value[i]) : 0;
    }
    store(dx + index, d);
  }
};

// The body for column_reduction_kernel that feeds a sink from memory.
template <class T, class Sink, int kRowsAtOnce>
struct FromMemory {
  static constexpr int N = Sink::N;
  static constexpr int kAtOnce = kRowsAtOnce;
  Pieces source;
  Sink sink;

  using SinkConstants = decltype(std::declval<Sink>().start(0));
  struct Constants {
    Column<T> source;
    SinkConstants sink;
  };
  struct Inputs {
    Fetched<T, N> values;
    decltype(std::declval<Sink>().fetch(SinkConstants{}, 0, 0)) sink;
  };
  __device__ Constants start(int column) const {
    return {source.column<T>(column), sink.start(column)};
  }
  __device__ Inputs fetch(const Constants& c, int row, int64_t index) const {
    return {c.source.template fetch<N>(row), sink.fetch(c.sink, row, index)};
  }
  __device__ void use(const Constants& c, const Inputs& in, int row, int64_t index,
                      PartialSums<N>& totals) const {
    sink.use(c.sink, in.values.floats(), in.sink, row, index, totals);
  }
};

}  // namespace fastnet::cuda
