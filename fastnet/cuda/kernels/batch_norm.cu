// One pass for the statistics, and one that scales, adds a shortcut and applies an activation.
// compiler/norm_fusion.h says when another kernel does either.

#include "fastnet/cuda/kernels/norm_sinks.cuh"

namespace fastnet::cuda {
namespace {

// Sums x and x^2 about the first row's values, since about zero they would cancel when the mean is
// large.
template <class T, int kN>
struct Moments {
  static constexpr int N = kN;
  static constexpr int kAtOnce = 8;
  const StepInput* input;
  int positions;
  const T* x;

  struct Constants {
    Floats<N> origin;
    int real_rows;
  };
  __device__ Constants start(int column) const {
    return {load<N>(x + column), input->batch.count * positions};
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

struct Statistics {
  Value mean;
  Value variance;
  Value unbiased_variance;
};

struct StoreStatistics {
  const StepInput* input;
  int positions;
  AnyTensor origin;  // null for sums about zero
  float* mean;
  float* variance;
  float* unbiased_variance;

  __device__ void operator()(int channel, float sum, float squares) const {
    const float n = input->batch.count * positions;
    const float offset = sum / fmaxf(n, 1);
    float biased = squares / fmaxf(n, 1) - offset * offset;
    if (biased < 0) biased = 0;
    mean[channel] = origin && n > 0 ? origin[channel] + offset : offset;
    variance[channel] = biased;
    unbiased_variance[channel] = biased * n / fmaxf(n - 1, 1);
  }
};

// The statistics of `x`, which is the norm's input or a piece of it.
void add_moments(Lowering& lowering, const std::string& layer, const NormTask& norm, Value x,
                 Statistics out) {
  const ColumnGrid grid(norm.rows, lowering.shape(x).channels, lowering.multiprocessors());
  const Value offered = offered_sums(lowering, x);
  const Value partial = offered ? offered : lowering.floats(grid.partial_count());
  const int parts = offered ? lowering.program[offered].rows : grid.grid.y;
  const Value origin = offered ? Value{} : x;
  const auto run = [=](const Context& c) {
    if (!offered) {
      with_pack(norm.type, grid.columns, [&]<class T, int N>(PackOf<T, N>) {
        sum_columns(grid, Moments<T, N>{c.input, norm.positions, c.at<T>(x)}, c.at<float2>(partial),
                    c.stream);
      });
    }
    finish_columns(c.at<float2>(partial), parts, grid.columns,
                   StoreStatistics{c.input,
                                   norm.positions,
                                   {c.at(origin), norm.type},
                                   c.at<float>(out.mean),
                                   c.at<float>(out.variance),
                                   c.at<float>(out.unbiased_variance)},
                   c.stream);
  };
  lowering.add({layer + ": batch_norm statistics",
                Lane::main,
                {offered ? offered : x},
                {out.mean, out.variance, out.unbiased_variance, offered ? Value{} : partial},
                run});
}

// Found once, however many norms read the piece.
Statistics shared_moments(Lowering& lowering, const std::string& layer, const NormTask& norm,
                          Value piece) {
  const auto shared = [&](const char* what) -> Value& {
    return lowering.shared[key_of(what, piece)];
  };
  const bool known = static_cast<bool>(shared("mean"));
  const auto tensor = [&](const char* what) {
    const Shape row{lowering.shape(piece).channels};
    if (!known) shared(what) = lowering.temporary(1, row, Tensor::Element::wide);
    return shared(what);
  };
  const Statistics result{tensor("mean"), tensor("variance"), tensor("unbiased variance")};
  if (!known) add_moments(lowering, layer, norm, piece, result);
  return result;
}

__global__ void join_statistics(const __grid_constant__ Pieces means,
                                const __grid_constant__ Pieces variances,
                                const __grid_constant__ Pieces unbiased_variances, int columns,
                                float* mean, float* variance, float* unbiased_variance) {
  const int column = blockIdx.x * kThreads + threadIdx.x;
  if (column >= columns) return;
  mean[column] = *means.column<float>(column).first;
  variance[column] = *variances.column<float>(column).first;
  unbiased_variance[column] = *unbiased_variances.column<float>(column).first;
}

void add_normalise(Lowering& lowering, const std::string& name, const NormTask& norm) {
  const NormalisePlan plan(lowering, norm);
  const PiecesPlan x(lowering, pieces_of(lowering, norm.x));
  const ColumnGrid grid(norm.rows, norm.columns, lowering.multiprocessors());
  Launch launch{name, Lane::main, x.values};
  plan.add_tensors(launch);
  launch.run = [=](const Context& c) {
    with_pack(norm.type, norm.columns, [&]<class T, int N>(PackOf<T, N>) {
      map_columns(grid, FromMemory<T, Normalise<T, N, true>, 4>{{x, c}, {plan, c}}, c.stream);
    });
  };
  lowering.add(std::move(launch));
}

}  // namespace

void add_statistics(Lowering& lowering, const std::string& layer, const NormTask& norm) {
  const std::vector<Value> pieces = pieces_of(lowering, norm.x);
  const Statistics out{norm.mean, norm.variance, norm.unbiased_variance};
  if (pieces[0] == norm.x) return add_moments(lowering, layer, norm, norm.x, out);

  std::vector<Value> means, variances, unbiased, reads;
  for (const Value piece : pieces) {
    const Statistics part = shared_moments(lowering, layer, norm, piece);
    means.push_back(part.mean);
    variances.push_back(part.variance);
    unbiased.push_back(part.unbiased_variance);
    reads.insert(reads.end(), {part.mean, part.variance, part.unbiased_variance});
  }
  const PiecesPlan parts[] = {{lowering, means}, {lowering, variances}, {lowering, unbiased}};
  const auto run = [=, columns = norm.columns](const Context& c) {
    join_statistics<<<ceil_div(columns, kThreads), kThreads, 0, c.stream>>>(
        {parts[0], c}, {parts[1], c}, {parts[2], c}, columns, c.at<float>(out.mean),
        c.at<float>(out.variance), c.at<float>(out.unbiased_variance));
  };
  lowering.add({layer + ": batch_norm shared statistics",
                Lane::main,
                reads,
                {out.mean, out.variance, out.unbiased_variance},
                run});
}

void lower_batch_norm(Lowering& lowering, const Task& task) {
  const NormTask norm = *as_norm(lowering, &task);
  if (const auto folded = folded_norm(lowering, norm.x)) {
    add_folded_norm(lowering, task, *folded);
    if (!folded->stores_product()) return;
  } else if (norm.training()) {
    add_statistics(lowering, task.ops[0].layer, norm);
  }
  if (const auto pooled = pooled_norm(lowering, norm.mean)) {
    return add_pooled_normalise(lowering, *pooled);
  }
  if (deferred_norm(lowering, norm.y) || centring_norm(lowering, norm.y)) return;
  add_normalise(lowering, task.name(), norm);
}

}  // namespace fastnet::cuda
