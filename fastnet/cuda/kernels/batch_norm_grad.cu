// With g the gradient at the norm's output and u = (x - mean) / deviation:
//
//   dbeta = sum g,  dgamma = sum g u,  dx = gamma / deviation * (g - mean(g) - u mean(g u))
//
// One pass makes the sums and one makes dx. The first also forms g, from the sum and the ReLU that
// come before it in the backward pass.

#include <algorithm>

#include "fastnet/cuda/kernels/batch_norm.cuh"
#include "fastnet/cuda/kernels/elementwise.cuh"

namespace fastnet::cuda {
namespace {

template <class T, int kN>
struct GradientSums {
  static constexpr int N = kN;
  static constexpr int kAtOnce = 2;
  BatchNormChannels channels;
  const T* x;
  const T* dy;
  const T* other_dy;     // may be null
  const T* relu_output;  // may be null
  bool own_relu;         // the ReLU read the norm's output, so x gives its mask
  T* g;                  // may be null

  struct Constants {
    Affine<N> affine;
    Floats<N> mean;
    int real_rows;
  };
  struct Inputs {
    Fetched<T, N> x, dy, other_dy, relu_output;
  };
  __device__ Constants start(int column) const {
    return {channels.affine<N>(column), load<N>(channels.mean + column), channels.real_rows()};
  }
  __device__ Inputs fetch(int64_t i) const {
    return {{x, i}, {dy, i}, {other_dy, i}, {relu_output, i}};
  }
  __device__ void use(const Constants& c, const Inputs& in, int row, int64_t index,
                      PartialSums<N>& totals) const {
    const Floats<N> value = in.x.floats();
    const Floats<N> other = in.other_dy.floats();
    const Floats<N> y = in.relu_output.floats();
    Floats<N> d = in.dy.floats();
    for (int i = 0; i < N; ++i) {
      const bool passes = own_relu ? c.affine(i, value[i]) > 0 : relu_output == nullptr || y[i] > 0;
      d[i] = passes ? d[i] + other[i] : 0;
      if (row >= c.real_rows) continue;
      totals.first[i] += d[i];
      totals.second[i] += d[i] * (value[i] - c.mean[i]);
    }
    if (g != nullptr) store(g + index, d);
  }
};

// Leaves dx = scale * g + slope * (x - mean) + offset, with (slope, offset) in `lines`.
struct StoreGradients {
  BatchNormChannels channels;
  AnyTensor dgamma;
  AnyTensor dbeta;
  float2* lines;

  __device__ void operator()(int channel, float sum, float moment) const {
    const float inverse = channels.inverse_deviation(channel);
    const float share = channels.gamma[channel] * inverse / max(channels.real_rows(), 1);
    dbeta.set(channel, sum);
    dgamma.set(channel, moment * inverse);
    lines[channel] = {-share * moment * inverse * inverse, -share * sum};
  }
};

template <class T, int kN>
struct InputGradient {
  static constexpr int N = kN;
  static constexpr int kAtOnce = 4;
  BatchNormChannels channels;
  const T* x;
  const T* g;
  bool own_relu;  // g has yet to pass through it
  const float2* lines;
  T* dx;

  struct Constants {
    Affine<N> affine;
    Affine<N> line;
    int real_rows;
  };
  struct Inputs {
    Fetched<T, N> x, g;
  };
  __device__ Constants start(int column) const {
    Constants c{channels.affine<N>(column), {}, channels.real_rows()};
    for (int i = 0; i < N; ++i) {
      const auto [slope, offset] = lines[column + i];
      c.line.scale[i] = slope;
      c.line.shift[i] = offset - slope * channels.mean[column + i];
    }
    return c;
  }
  __device__ Inputs fetch(int64_t index) const { return {{x, index}, {g, index}}; }
  __device__ void use(const Constants& c, const Inputs& in, int row, int64_t index,
                      PartialSums<N>& /*totals*/) const {
    const Floats<N> value = in.x.floats();
    Floats<N> d = in.g.floats();
    for (int i = 0; i < N; ++i) {
      if (own_relu && !(c.affine(i, value[i]) > 0)) d[i] = 0;
      d[i] = row < c.real_rows ? c.affine.scale[i] * d[i] + c.line(i, value[i]) : 0;
    }
    store(dx + index, d);
  }
};

// Whether `y` is the ReLU of the batch norm whose gradient `grad` is.
bool is_own_relu(const Program& program, Value y, const Op& grad) {
  const auto writer = [&](Value value) {
    return std::find_if(program.ops.begin(), program.ops.end(),
                        [value](const Op& op) { return op.outputs[0] == value; });
  };
  const auto norm = writer(writer(y)->inputs[0]);
  return norm != program.ops.end() && norm->is<op::BatchNorm>() &&
         norm->outputs[1] == grad.inputs[4];
}

}  // namespace

void lower_batch_norm_grad(Lowering& lowering, const Task& task) {
  const Op& op = task.ops.back();
  const Value x = op.inputs[1];
  const Value gamma = op.inputs[2];
  const Value beta = op.inputs[3];
  const Value mean = op.inputs[4];
  const Value variance = op.inputs[5];
  const Value dgamma = op.outputs[1];
  const Value dbeta = op.outputs[2];
  const ElementwiseEpilogue out = plain_epilogue(lowering, op.outputs[0]);
  const ColumnGrid grid(out.rows, out.columns, lowering.multiprocessors());

  const Value dy = task.ops[0].inputs[0];
  const Value other_dy = task.ops[0].is<op::Sum>() ? task.ops[0].inputs[1] : Value{};
  const Op* relu = task.find<op::ReluGrad>();
  const bool own_relu = relu != nullptr && is_own_relu(lowering.program, relu->inputs[1], op);
  const Value relu_output = relu != nullptr && !own_relu ? relu->inputs[1] : Value{};
  // g is stored unless the second pass can form it as cheaply as read it.
  const Value g = other_dy || relu_output || task.stores(op.inputs[0]) ? op.inputs[0] : Value{};
  const Value partial = lowering.floats(grid.partial_count());
  const Value lines = lowering.floats(2 * out.columns);

  const auto channels = [=, epsilon = op.as<op::BatchNormGrad>()->epsilon](const Context& c) {
    return BatchNormChannels{{c.at(gamma), out.type},
                             {c.at(beta), out.type},
                             c.at<float>(mean),
                             c.at<float>(variance),
                             epsilon,
                             c.input,
                             out.rows_per_example};
  };
  const auto sums = [=](const Context& c) {
    with_pack(out, [&]<class T, int N>(PackOf<T, N>) {
      reduce_columns(
          grid,
          GradientSums<T, N>{channels(c), c.at<T>(x), c.at<T>(dy), c.at<T>(other_dy),
                             c.at<T>(relu_output), own_relu, c.at<T>(g)},
          StoreGradients{
              channels(c), {c.at(dgamma), out.type}, {c.at(dbeta), out.type}, c.at<float2>(lines)},
          c.at<float2>(partial), c.stream);
    });
  };
  lowering.add({task.name() + " sums",
                Lane::main,
                {x, dy, other_dy, relu_output, gamma, beta, mean, variance},
                {g, dgamma, dbeta, lines, partial},
                sums});

  const auto input_gradient = [=](const Context& c) {
    with_pack(out, [&]<class T, int N>(PackOf<T, N>) {
      map_columns(grid,
                  InputGradient<T, N>{channels(c), c.at<T>(x), c.at<T>(g ? g : dy), own_relu,
                                      c.at<float2>(lines), c.at<T>(out.out)},
                  c.stream);
    });
  };
  lowering.add({op.layer + ": batch_norm_grad",
                Lane::main,
                {x, g ? g : dy, gamma, beta, mean, variance, lines},
                {out.out},
                input_gradient});
}

}  // namespace fastnet::cuda
