// One pass for the statistics, and one that scales, adds a shortcut and applies a ReLU.

#include "fastnet/cuda/kernels/batch_norm.cuh"
#include "fastnet/cuda/kernels/elementwise.cuh"

namespace fastnet::cuda {
namespace {

// Sums x and x^2 about the first row's values, since about zero they would cancel when the mean is
// large.
template <class T, int kN>
struct Moments {
  static constexpr int N = kN;
  static constexpr int kAtOnce = 8;
  BatchNormChannels channels;
  const T* x;

  struct Constants {
    Floats<N> origin;
    int real_rows;
  };
  __device__ Constants start(int column) const {
    return {load<N>(x + column), channels.real_rows()};
  }
  __device__ Fetched<T, N> fetch(int64_t index) const { return {x, index}; }
  __device__ void use(const Constants& c, const Fetched<T, N>& fetched, int row, int64_t /*index*/,
                      PartialSums<N>& totals) const {
    if (row >= c.real_rows) return;
    const Floats<N> value = fetched.floats();
    for (int i = 0; i < N; ++i) {
      const float d = value[i] - c.origin[i];
      totals.first[i] += d;
      totals.second[i] += d * d;
    }
  }
};

struct StoreStatistics {
  BatchNormChannels channels;
  AnyTensor x;
  float* unbiased_variance;

  __device__ void operator()(int channel, float sum, float squares) const {
    const float n = channels.real_rows();
    const float offset = sum / fmaxf(n, 1);
    float variance = squares / fmaxf(n, 1) - offset * offset;
    if (variance < 0) variance = 0;
    channels.mean[channel] = n > 0 ? x[channel] + offset : 0;
    channels.variance[channel] = variance;
    unbiased_variance[channel] = variance * n / fmaxf(n - 1, 1);
  }
};

template <class T, int kN>
struct Normalise {
  static constexpr int N = kN;
  static constexpr int kAtOnce = 4;
  BatchNormChannels channels;
  const T* x;
  const T* shortcut;
  float floor;
  T* y;

  struct Inputs {
    Fetched<T, N> x;
    Fetched<T, N> shortcut;
  };
  __device__ Affine<N> start(int column) const { return channels.affine<N>(column); }
  __device__ Inputs fetch(int64_t index) const { return {{x, index}, {shortcut, index}}; }
  __device__ void use(const Affine<N>& affine, const Inputs& in, int /*row*/, int64_t index,
                      PartialSums<N>& /*totals*/) const {
    Floats<N> value = in.x.floats();
    const Floats<N> other = in.shortcut.floats();
    for (int i = 0; i < N; ++i) {
      value[i] = affine(i, value[i]) + other[i];
      if (value[i] < floor) value[i] = floor;
    }
    store(y + index, value);
  }
};

}  // namespace

void lower_batch_norm(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const bool training = op.outputs.size() > 1;
  const Value x = op.inputs[0];
  const Value gamma = op.inputs[1];
  const Value beta = op.inputs[2];
  const Value mean = training ? op.outputs[1] : op.inputs[3];
  const Value variance = training ? op.outputs[2] : op.inputs[4];
  const Value shortcut =
      task.find<op::Sum>() != nullptr ? task.find<op::Sum>()->inputs[1] : Value{};
  const float floor =
      task.find<op::Relu>() != nullptr ? task.find<op::Relu>()->as<op::Relu>()->floor : kNoFloor;
  const ElementwiseEpilogue out = plain_epilogue(lowering, task.ops.back().outputs[0]);
  const ColumnGrid grid(out.rows, out.columns, lowering.multiprocessors());

  const auto channels = [=, epsilon = op.as<op::BatchNorm>()->epsilon](const Context& c) {
    return BatchNormChannels{{c.at(gamma), out.type},
                             {c.at(beta), out.type},
                             c.at<float>(mean),
                             c.at<float>(variance),
                             epsilon,
                             c.input,
                             out.rows_per_example};
  };
  if (training) {
    const Value unbiased = op.outputs[3];
    const Value partial = lowering.floats(grid.partial_count());
    const auto run = [=](const Context& c) {
      with_pack(out, [&]<class T, int N>(PackOf<T, N>) {
        reduce_columns(grid, Moments<T, N>{channels(c), c.at<T>(x)},
                       StoreStatistics{channels(c), {c.at(x), out.type}, c.at<float>(unbiased)},
                       c.at<float2>(partial), c.stream);
      });
    };
    lowering.add({op.layer + ": batch_norm statistics",
                  Lane::main,
                  {x},
                  {mean, variance, unbiased, partial},
                  run});
  }
  const auto run = [=](const Context& c) {
    with_pack(out, [&]<class T, int N>(PackOf<T, N>) {
      map_columns(
          grid,
          Normalise<T, N>{channels(c), c.at<T>(x), c.at<T>(shortcut), floor, c.at<T>(out.out)},
          c.stream);
    });
  };
  lowering.add(
      {task.name(), Lane::main, {x, gamma, beta, mean, variance, shortcut}, {out.out}, run});
}

}  // namespace fastnet::cuda
