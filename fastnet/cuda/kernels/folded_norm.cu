// A batch norm folded into the widening 1x1 convolution before it, so that the norm's passes are
// over the narrow input, or over nothing larger than the weights.
//
// Let the input be X (n pixels x D), the weights W (K x D), and Z = X W'. With m and C the mean and
// covariance of X, Z has the mean W m, and the variances rowsum(W C * W), * being elementwise.
// Going back from g, with a = gamma / deviation, s = colsum(g) and G = g' X - s m':
//
//   dbeta = s      dgamma = rowsum(W * G) / deviation      q = a dgamma / (n deviation)
//   dW = a G - n q (W C)
//   dX = g (a W) - (X - m) W' (q W) - (a s / n)' W
//
// X'X / n - m m' would cancel where the mean dwarfs the spread. So X is first centred on its own
// first pixel, which changes none of the formulas but that for Z's mean. If another norm makes X,
// its own pass stores X centred, on its shift.

#include "fastnet/cuda/kernels/deferred_input.cuh"
#include "fastnet/cuda/kernels/fused_conv.h"
#include "fastnet/cuda/kernels/norm_sinks.cuh"
#include "fastnet/cuda/kernels/outer_products.h"

namespace fastnet::cuda {
namespace {

// X. Its norm, if any, is a centring_norm().
struct FoldedInput : DeferredInput {
  using DeferredInput::DeferredInput;

  // A norm's shift is left in unless it dwarfs the scale, so that X is seldom rounded twice.
  template <int N>
  __device__ Floats<N> origin(int column) const {
    constexpr float kDwarfs = 4;
    if (!normalises) return load<N>(x + column);
    const Floats<N> scales = channels.gamma.pack<N>(column);
    const Floats<N> shifts = channels.beta.pack<N>(column);
    Floats<N> centres = shifts;
    activate<false>(activation, centres);
    for (int i = 0; i < N; ++i) {
      if (fabsf(shifts[i]) <= kDwarfs * fabsf(scales[i])) centres[i] = 0;
    }
    return rounded<bf16>(centres);
  }
};

// Stores X less its origin, with zeros for padding. Sums it as stored, and before rounding.
struct Centre {
  static constexpr int N = kPack;
  static constexpr int kAtOnce = 4;
  FoldedInput input;
  bf16* centred;

  struct Constants {
    Affine<N> affine;
    Floats<N> origin;
    int real_rows;
  };
  __device__ Constants start(int column) const {
    return {input.affine<N>(column), input.origin<N>(column), input.channels.real_rows()};
  }
  __device__ Fetched<bf16, N> fetch(int64_t index) const { return {input.x, index}; }
  __device__ void use(const Constants& c, const Fetched<bf16, N>& fetched, int row, int64_t index,
                      PartialSums<N>& totals) const {
    if (row >= c.real_rows) return store(centred + index, Floats<N>{});
    Floats<N> d = fetched.floats();
    if (input.normalises) {
      d = c.affine(d);
      activate<false>(input.activation, d);
      d = rounded<bf16>(d);
    }
    for (int i = 0; i < N; ++i) d[i] -= c.origin[i];
    store(centred + index, d);
    const Floats<N> stored = rounded<bf16>(d);
    for (int i = 0; i < N; ++i) {
      totals.first[i] += stored[i];
      totals.second[i] += d[i];
    }
  }
};

// Leaves the means of the centred X and of X itself.
struct StoreMeans {
  FoldedInput input;
  float2* means;

  __device__ void operator()(int column, float stored, float exact) const {
    const float n = input.channels.real_rows();
    means[column] = n > 0 ? float2{stored / n, input.origin<1>(column)[0] + exact / n} : float2{};
  }
};

__device__ float warp_sum(float x) {
  for (int offset = 16; offset > 0; offset /= 2) x += __shfl_xor_sync(~0U, x, offset);
  return x;
}

// A block takes kPack filters: first with a thread for each column of W C, and then with a warp for
// each filter.
__global__ void __launch_bounds__(kThreads)
    statistics_kernel(BatchNormChannels channels, int depth, const bf16* w, const float* gram,
                      const float2* means, float* wc, float* unbiased_variance,
                      float* centred_mean) {
  __shared__ __align__(16) float filters[kThreads][kPack];
  __shared__ float products[kPack][kThreads];
  __shared__ float centred_means[kThreads];
  const int first = blockIdx.x * kPack;
  const int d = threadIdx.x;
  const float n = channels.real_rows();
  if (d < depth) {
    centred_means[d] = means[d].x;
    for (int k = 0; k < kPack; ++k) filters[d][k] = w[(first + k) * depth + d];
  }
  __syncthreads();
  if (d < depth) {
    const float share = 1 / fmaxf(n, 1);
    Floats<kPack> sums;
#pragma unroll 32
    for (int j = 0; j < depth; ++j) {
      const float covariance = gram[j * depth + d] * share - centred_means[j] * centred_means[d];
      const Floats<kPack> taps = load<kPack>(filters[j]);
      for (int k = 0; k < kPack; ++k) sums[k] += taps[k] * covariance;
    }
    for (int k = 0; k < kPack; ++k) wc[(first + k) * depth + d] = products[k][d] = sums[k];
  }
  __syncthreads();

  const int k = threadIdx.x / 32;
  float mean = 0;
  float centred = 0;
  float variance = 0;
  for (int j = threadIdx.x % 32; j < depth; j += 32) {
    mean += filters[j][k] * means[j].y;
    centred += filters[j][k] * centred_means[j];
    variance += filters[j][k] * products[k][j];
  }
  mean = warp_sum(mean);
  centred = warp_sum(centred);
  variance = warp_sum(variance);
  if (threadIdx.x % 32 > 0) return;
  if (variance < 0) variance = 0;
  channels.mean[first + k] = mean;
  centred_mean[first + k] = centred;
  channels.variance[first + k] = variance;
  unbiased_variance[first + k] = variance * n / fmaxf(n - 1, 1);
}

struct GradientAlgebra {
  BatchNormChannels channels;
  int depth;
  int filters;
  int parts;
  const float2* partial;
  const bf16* w;
  const float* gx;  // g' X
  const float* wc;
  const float2* means;
  bf16* dgamma;
  bf16* dbeta;
  bf16* dw;        // may be null
  bf16* scaled_w;  // a W
  bf16* factors;   // -q W
  float* mean_g;   // s / n
};

// A warp for each filter.
__global__ void __launch_bounds__(kThreads)
    gradients_kernel(const __grid_constant__ GradientAlgebra p) {
  const int k = blockIdx.x * (kThreads / 32) + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int row = k * p.depth;
  const float s = warp_totals(p.partial, p.parts, p.filters, k).x;
  float moment = 0;
  for (int d = lane; d < p.depth; d += 32) {
    const float tap = p.w[row + d];
    moment += tap * (p.gx[row + d] - s * p.means[d].x);
  }
  const float n = max(p.channels.real_rows(), 1);
  const float inverse = p.channels.inverse_deviation(k);
  const float a = p.channels.gamma[k] * inverse;
  const float dgamma = warp_sum(moment) * inverse;
  const float q = a * dgamma * inverse / n;

  for (int d = lane; d < p.depth; d += 32) {
    const float tap = p.w[row + d];
    p.scaled_w[row + d] = a * tap;
    p.factors[row + d] = -q * tap;
    if (p.dw != nullptr) {
      p.dw[row + d] = a * (p.gx[row + d] - s * p.means[d].x) - n * q * p.wc[row + d];
    }
  }

  if (lane > 0) return;
  p.dgamma[k] = dgamma;
  p.dbeta[k] = s;
  p.mean_g[k] = s / n;
}

// The constant term of dX, which makes its columns sum to zero. It is found from the two matrices
// as they were rounded, since an error here is the same in every pixel and would not average out.
// A block takes kPack columns.
__global__ void __launch_bounds__(kThreads)
    bias_kernel(int depth, int filters, const float* mean_g, const bf16* scaled_w,
                const float2* means, const bf16* correction, float* bias) {
  __shared__ float warp_sums[kThreads / 32][kPack];
  const int column = blockIdx.x * kPack;
  Floats<kPack> sums;
  const auto add = [&](float mean, const bf16* row) {
    const Floats<kPack> taps = load<kPack>(row + column);
    for (int i = 0; i < kPack; ++i) sums[i] += mean * taps[i];
  };
  for (int k = threadIdx.x; k < filters; k += kThreads) add(mean_g[k], scaled_w + k * depth);
  for (int j = threadIdx.x; j < depth; j += kThreads) add(means[j].x, correction + j * depth);
  for (int i = 0; i < kPack; ++i) {
    const float sum = warp_sum(sums[i]);
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32][i] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= kPack) return;
  float total = 0;
  for (const auto& warp : warp_sums) total += warp[threadIdx.x];
  bias[column + threadIdx.x] = -total;
}

// What the forward pass leaves for the backward pass.
struct Kept {
  Value centred;
  Value means;
  Value wc;
};

Kept kept_for(Lowering& lowering, const FoldedNorm& folded) {
  const auto shared = [&](const char* what, Value of, int64_t rows, Shape shape,
                          Tensor::Element element) {
    Value& value = lowering.shared[key_of(what, of)];
    if (!value) value = lowering.temporary(rows, shape, element);
    return value;
  };
  const Tensor x = lowering.program[folded.x()];
  const Shape row{x.shape.channels};
  return {shared("centred", folded.x(), x.rows, x.shape, Tensor::Element::real),
          shared("means", folded.x(), 2, row, Tensor::Element::wide),
          shared("W C", folded.norm.x, folded.norm.columns, row, Tensor::Element::wide)};
}

// Returns X'X. Convolutions that read the same x share the work.
Value add_gram(Lowering& lowering, const std::string& layer, const FoldedNorm& folded,
               const Kept& kept) {
  const Value x = folded.x();
  Value& gram = lowering.shared[key_of("Gram matrix", x)];
  if (gram) return gram;
  const int depth = lowering.shape(x).channels;
  const ColumnGrid grid(folded.norm.rows, depth, lowering.multiprocessors());
  const Value partial = lowering.floats(grid.partial_count());
  const std::optional<NormTask> before = centring_norm(lowering, x);
  Launch launch{layer + ": folded norm, centre",
                Lane::main,
                FoldedInput::reads(x, before),
                {kept.centred, kept.means, partial}};
  if (before) launch.name += " + the norm before";
  launch.run = [=, norm = folded.norm](const Context& c) {
    const FoldedInput input(x, before, c, norm);
    reduce_columns(grid, Centre{input, c.at<bf16>(kept.centred)},
                   StoreMeans{input, c.at<float2>(kept.means)}, c.at<float2>(partial), c.stream);
  };
  lowering.add(std::move(launch));
  gram = lowering.temporary(depth, {depth}, Tensor::Element::wide);
  add_outer_products(lowering, layer + ": folded norm, X'X", kept.centred, kept.centred, gram);
  return gram;
}

}  // namespace

void add_folded_norm(Lowering& lowering, const Task& task, const FoldedNorm& folded) {
  const std::string& layer = folded.conv->ops[0].layer;
  const Kept kept = kept_for(lowering, folded);
  const Value gram = add_gram(lowering, layer, folded, kept);
  const NormTask& norm = folded.norm;
  const Value centred_mean = lowering.floats(norm.columns);
  const auto run = [=, w = folded.w(), depth = lowering.shape(gram).channels](const Context& c) {
    statistics_kernel<<<norm.columns / kPack, kThreads, 0, c.stream>>>(
        channels_of(norm, c), depth, c.at<bf16>(w), c.at<float>(gram), c.at<float2>(kept.means),
        c.at<float>(kept.wc), c.at<float>(norm.unbiased_variance), c.at<float>(centred_mean));
  };
  lowering.add({layer + ": folded norm, statistics",
                Lane::main,
                {folded.w(), gram, kept.means},
                {kept.wc, norm.mean, norm.variance, norm.unbiased_variance, centred_mean},
                run});
  if (folded.stores_product()) return;
  if (centring_norm(lowering, folded.x())) {
    return add_folded_product(lowering, task, folded, kept.centred, centred_mean);
  }
  add_folded_product(lowering, task, folded, folded.x(), norm.mean);
}

void add_folded_gradients(Lowering& lowering, const FoldedNorm& folded, Value partial) {
  const std::string& layer = folded.conv->ops[0].layer;
  const Kept kept = kept_for(lowering, folded);
  const NormGradTask& grad = folded.grad;
  const int depth = lowering.shape(folded.x()).channels;
  const Value gx = lowering.temporary(grad.columns, {depth}, Tensor::Element::wide);
  add_outer_products(lowering, layer + ": folded norm, g'X", grad.g, kept.centred, gx);

  const Value dw = folded.wgrad != nullptr ? folded.wgrad->ops[0].outputs[0] : Value{};
  const Value scaled_w = lowering.temporary(grad.columns, {depth});
  const Value factors = lowering.temporary(grad.columns, {depth});
  const Value mean_g = lowering.floats(grad.columns);
  const int parts = static_cast<int>(lowering.program[partial].rows);
  const auto run = [=, w = folded.w()](const Context& c) {
    gradients_kernel<<<grad.columns / (kThreads / 32), kThreads, 0, c.stream>>>(
        {channels_of(grad, c), depth, grad.columns, parts, c.at<float2>(partial), c.at<bf16>(w),
         c.at<float>(gx), c.at<float>(kept.wc), c.at<float2>(kept.means), c.at<bf16>(grad.dgamma),
         c.at<bf16>(grad.dbeta), c.at<bf16>(dw), c.at<bf16>(scaled_w), c.at<bf16>(factors),
         c.at<float>(mean_g)});
  };
  lowering.add({layer + ": folded norm, gradients",
                Lane::main,
                {partial, folded.w(), gx, kept.wc, kept.means, grad.gamma, grad.variance},
                {grad.dgamma, grad.dbeta, dw, scaled_w, factors, mean_g},
                run});
  if (folded.dgrad == nullptr) return;

  const Value correction = lowering.temporary(depth, {depth});
  add_outer_products(lowering, layer + ": folded norm, correction", factors, folded.w(),
                     correction);
  const Value bias = lowering.floats(depth);
  const auto find_bias = [=, filters = grad.columns](const Context& c) {
    bias_kernel<<<depth / kPack, kThreads, 0, c.stream>>>(
        depth, filters, c.at<float>(mean_g), c.at<bf16>(scaled_w), c.at<float2>(kept.means),
        c.at<bf16>(correction), c.at<float>(bias));
  };
  lowering.add({layer + ": folded norm, bias",
                Lane::main,
                {mean_g, scaled_w, kept.means, correction},
                {bias},
                find_bias});
  add_folded_dgrad(lowering, folded, scaled_w, kept.centred, correction, bias);
}

}  // namespace fastnet::cuda
