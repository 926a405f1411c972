#include <algorithm>

#include "fastnet/cuda/kernels/lrn.cuh"
#include "fastnet/cuda/kernels/pool.cuh"

namespace fastnet::cuda {
namespace {

// The largest value so far in each of N channels, and the tap that it came from.
template <class T, int N, bool kInPairs>
struct Largest {
  Floats<N> best;
  int taps[N] = {};

  __device__ void offer(const T* x, int tap, bool first, bool by_magnitude) {
    const Floats<N> value = load<N>(x);
    for (int i = 0; i < N; ++i) {
      if (first || (by_magnitude ? fabsf(value[i]) > fabsf(best[i]) : value[i] > best[i])) {
        best[i] = value[i];
        taps[i] = tap;
      }
    }
  }
  __device__ Floats<N> values() const { return best; }
  __device__ int tap(int i) const { return taps[i]; }
};

// Comparing is most of a max pool's work, and bf16 compares two channels an instruction.
template <int N>
struct Largest<bf16, N, true> {
  using Pairs = Packed<uint32_t, N / 2>;
  Pairs best = {};
  Pairs taps = {};

  __device__ void offer(const bf16* x, int tap, bool first, bool /*by_magnitude*/) {
    const Pairs value = *reinterpret_cast<const Pairs*>(x);
    for (int i = 0; i < N / 2; ++i) {
      const uint32_t wins =
          first ? ~0U : __hgt2_mask(as_pair(value.values[i]), as_pair(best.values[i]));
      best.values[i] = (value.values[i] & wins) | (best.values[i] & ~wins);
      taps.values[i] = (tap * 0x10001U & wins) | (taps.values[i] & ~wins);
    }
  }
  __device__ Floats<N> values() const { return load<N>(reinterpret_cast<const bf16*>(&best)); }
  __device__ int tap(int i) const { return taps.values[i / 2] >> (i % 2 * 16) & 0xff; }

  __device__ static __nv_bfloat162 as_pair(uint32_t bits) {
    return *reinterpret_cast<const __nv_bfloat162*>(&bits);
  }
};

template <class T, int kN, int kSide>
struct MaxPool {
  static constexpr int N = kN;
  PoolGeometry geometry;
  const T* x;
  Choices choices;

  __device__ Floats<N> operator()(int pixel_index, int channel, bool live) const {
    const Pixel at = geometry.out.pixel(pixel_index);
    // The unrolled kernels leave this rare kind to the general one.
    const bool by_magnitude = kSide == 0 && geometry.pool.kind == op::Pool::Kind::max_abs;
    Largest<T, N, kSide != 0> largest;
    bool first = true;
    visit_box<kSide>(geometry.window(at.row, at.column), [&](int row, int column, bool /*fresh*/) {
      largest.offer(x + geometry.in.index(at.example, row, column) + channel,
                    geometry.tap(at.row, at.column, row, column), first, by_magnitude);
      first = false;
    });
    int taps[N];
    for (int i = 0; i < N; ++i) taps[i] = largest.tap(i);
    if (live)
      choices.set<N, kSide>(int64_t{pixel_index} * geometry.out.shape.channels + channel, taps);
    return largest.values();
  }
};

template <class T, int kN, int kSide>
struct SumPool {
  static constexpr int N = kN;
  PoolGeometry geometry;
  const T* x;

  __device__ Floats<N> operator()(int pixel_index, int channel, bool /*live*/) const {
    const Pixel at = geometry.out.pixel(pixel_index);
    const float share = geometry.share(at.row, at.column);
    Floats<N> sum;
    visit_box<kSide>(geometry.window(at.row, at.column), [&](int row, int column, bool fresh) {
      const Floats<N> value = load<N>(x + geometry.in.index(at.example, row, column) + channel);
      for (int i = 0; i < N; ++i) sum[i] += fresh ? value[i] : 0;
    });
    for (int i = 0; i < N; ++i) sum[i] *= share;
    return sum;
  }
};

struct PoolTask {
  PoolGeometry geometry;
  Value x;
  Value choices;
  bool wide_choices;
  bool has_norm = false;
  op::Lrn norm;
  ElementwiseEpilogue before_norm;

  template <class T, class Source>
  void finish(const Source& source, const ElementwiseEpilogue& epilogue, const Context& c) const {
    if constexpr (Source::N == kPack) {
      if (has_norm) {
        using Pooled = WithEpilogue<T, Source>;
        return launch_elementwise<T>(ChannelLrn<Pooled>{Pooled(source, before_norm, c), norm},
                                     epilogue, c);
      }
    }
    launch_elementwise<T>(source, epilogue, c);
  }

  void operator()(const ElementwiseEpilogue& epilogue, const Context& c) const {
    const Extent size = geometry.pool.window.size;
    const bool general = geometry.pool.kind == op::Pool::Kind::max_abs;
    with_pack(epilogue, [&]<class T, int N>(PackOf<T, N>) {
      with_side<N>(general ? kAnySide : std::max(size.height, size.width), [&](auto side) {
        constexpr int kSide = decltype(side)::value;
        if (geometry.pool.chooses()) {
          finish<T>(MaxPool<T, N, kSide>{geometry, c.at<T>(x), {c.at(choices), wide_choices}},
                    epilogue, c);
        } else {
          finish<T>(SumPool<T, N, kSide>{geometry, c.at<T>(x)}, epilogue, c);
        }
      });
    });
  }
};

}  // namespace

void lower_pool(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const Value choices = op.outputs.size() > 1 ? op.outputs[1] : Value{};
  PoolTask pool{
      PoolGeometry(*op.as<op::Pool>(), lowering.shape(op.inputs[0]), lowering.shape(op.outputs[0])),
      op.inputs[0], choices, choices && lowering.type(choices) == DType::i32};

  std::span<const Op> ops = task.ops;
  if (const auto* norm = ops.back().as<op::Lrn>()) {
    pool.has_norm = true;
    pool.norm = *norm;
    pool.before_norm = make_epilogue(lowering, task, ops.first(ops.size() - 1));
    ops = ops.last(1);
  }
  add_elementwise(lowering, task, make_epilogue(lowering, task, ops), pool.has_norm, pool);
}

}  // namespace fastnet::cuda
