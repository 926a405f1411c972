// Ops whose output at an element depends only on their inputs at that element.

#include <array>

#include "fastnet/cuda/kernels/elementwise.cuh"

namespace fastnet::cuda {
namespace {

// An activation of x or, given dy, its gradient.
template <class T, int kN>
struct Activated {
  static constexpr int N = kN;
  Read<T, N> x;
  Read<T, N> dy;
  Activation function;

  __device__ Floats<N> operator()(int row, int column, bool live) const {
    Floats<N> result = x(row, column, live);
    if (dy.x == nullptr) {
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = function.value(result[i]);
    } else {
      const Floats<N> d = dy(row, column, live);
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = function.gradient(result[i], d[i]);
    }
    return result;
  }
};

constexpr int kMostTerms = 8;

struct Term {
  Value value;
  DType type;
  float coefficient;
};

template <int kN>
struct Summed {
  static constexpr int N = kN;
  AnyTensor terms[kMostTerms];
  float coefficients[kMostTerms];
  int count;
  int columns;

  __device__ Floats<N> operator()(int row, int column, bool /*live*/) const {
    Floats<N> sum;
    for (int t = 0; t < count; ++t) {
      const Floats<N> x = terms[t].template pack<N>(int64_t{row} * columns + column);
      for (int i = 0; i < N; ++i) sum[i] += coefficients[t] * x[i];
    }
    return sum;
  }
};

void run_sum(const std::vector<Term>& terms, const ElementwiseEpilogue& epilogue,
             const Context& c) {
  with_pack(epilogue, [&]<class T, int N>(PackOf<T, N>) {
    Summed<N> source{.count = static_cast<int>(terms.size()), .columns = epilogue.columns};
    for (int t = 0; t < source.count; ++t) {
      source.terms[t] = {c.at(terms[t].value), terms[t].type};
      source.coefficients[t] = terms[t].coefficient;
    }
    launch_elementwise<T>(source, epilogue, c);
  });
}

void add_sum(Lowering& lowering, Launch launch, const std::vector<Term>& terms,
             const ElementwiseEpilogue& epilogue) {
  for (const Term& term : terms) launch.reads.push_back(term.value);
  add_elementwise(lowering, std::move(launch), epilogue, false,
                  [terms](const ElementwiseEpilogue& planned, const Context& c) {
                    run_sum(terms, planned, c);
                  });
}

void lower_sum(Lowering& lowering, const Task& task, const ElementwiseEpilogue& epilogue) {
  const Op& op = task.ops[0];
  std::vector<Term> terms;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (terms.size() == kMostTerms) {
      const Tensor like = lowering.program[op.outputs[0]];
      const Value subtotal = lowering.temporary(like.rows, like.shape, Tensor::Element::wide);
      add_sum(lowering, {op.layer + ": subtotal", Lane::main, {}, {subtotal}}, terms,
              plain_epilogue(lowering, subtotal));
      terms = {{subtotal, DType::f32, 1}};
    }
    terms.push_back({op.inputs[i], lowering.type(op.inputs[i]), op.as<op::Sum>()->coefficients[i]});
  }
  add_sum(lowering, {task.name(), Lane::main, {epilogue.bias, epilogue.relu_output}, task.writes},
          terms, epilogue);
}

void run_tail(Value x, const ElementwiseEpilogue& epilogue, const Context& c) {
  with_pack(epilogue, [&]<class T, int N>(PackOf<T, N>) {
    launch_elementwise<T>(Read<T, N>{c.at<T>(x), epilogue.columns}, epilogue, c);
  });
}

constexpr int kSumColumns = 8;
constexpr int kSumRows = kThreads / kSumColumns;

__global__ void column_sums(const float* partial, int rows, int columns, AnyTensor totals) {
  __shared__ float sums[kSumRows][kSumColumns];
  const int column = blockIdx.x * kSumColumns + threadIdx.x;
  float sum = 0;
  if (column < columns) {
#pragma unroll 8
    for (int row = threadIdx.y; row < rows; row += kSumRows) {
      sum += partial[int64_t{row} * columns + column];
    }
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || column >= columns) return;
  for (int row = 1; row < kSumRows; ++row) sum += sums[row][threadIdx.x];
  totals.set(column, sum);
}

void launch_max(AnyTensor a, AnyTensor b, AnyTensor y, int64_t count, cudaStream_t stream) {
  each(count, stream, [=] __device__(int64_t i) { y.set(i, b[i] > a[i] ? b[i] : a[i]); });
}

void launch_max_grad(AnyTensor dy, AnyTensor a, AnyTensor b, AnyTensor da, AnyTensor db,
                     int64_t count, cudaStream_t stream) {
  each(count, stream, [=] __device__(int64_t i) {
    const bool second = b[i] > a[i];
    da.set(i, second ? 0 : dy[i]);
    db.set(i, second ? dy[i] : 0);
  });
}

}  // namespace

void lower_pointwise(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);
  if (op.is<op::Sum>()) return lower_sum(lowering, task, epilogue);

  const auto* forward = op.as<op::Activate>();
  const auto* backward = op.as<op::ActivateGrad>();
  if (forward == nullptr && backward == nullptr) {
    return add_elementwise(
        lowering, task, epilogue, false,
        [x = op.inputs[0]](const ElementwiseEpilogue& t, const Context& c) { run_tail(x, t, c); });
  }
  const Activation function = forward != nullptr ? forward->function : backward->function;
  const Value x = op.inputs.back();
  const Value dy = backward != nullptr ? op.inputs[0] : Value{};
  add_elementwise(
      lowering, task, epilogue, false, [=](const ElementwiseEpilogue& t, const Context& c) {
        with_pack(t, [&]<class T, int N>(PackOf<T, N>) {
          launch_elementwise<T>(
              Activated<T, N>{{c.at<T>(x), t.columns}, {c.at<T>(dy), t.columns}, function}, t, c);
        });
      });
}

void lower_max(Lowering& lowering, const Task& task) {
  const Op op = task.ops[0];
  const int64_t count = lowering.program[op.inputs[0]].size();
  lowering.add(task, [=, type = lowering.compute_type()](const Context& c) {
    const auto in = [&](int i) { return AnyTensor{c.at(op.inputs[i]), type}; };
    const auto out = [&](int i) { return AnyTensor{c.at(op.outputs[i]), type}; };
    if (op.is<op::Max>()) {
      launch_max(in(0), in(1), out(0), count, c.stream);
    } else {
      launch_max_grad(in(0), in(1), in(2), out(0), out(1), count, c.stream);
    }
  });
}

void launch_column_sums(const float* partial, int rows, int columns, void* totals, DType type,
                        cudaStream_t stream) {
  column_sums<<<ceil_div(columns, kSumColumns), dim3(kSumColumns, kSumRows), 0, stream>>>(
      partial, rows, columns, {totals, type});
}

void launch_bias_in_place(ElementwiseEpilogue epilogue, void* y, void* bias, cudaStream_t stream) {
  const std::array addresses{y, bias};
  epilogue.out = {0};
  epilogue.bias = {1};
  run_tail(epilogue.out, epilogue, {.addresses = addresses, .stream = stream});
}

}  // namespace fastnet::cuda
