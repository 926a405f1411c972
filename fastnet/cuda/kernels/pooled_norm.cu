// A batch norm and the max pool after it, as in the stem of a ResNet. The norm's output is never
// stored. The pool also keeps the x that it chose, so that the gradient's sums need only the pooled
// pixels: g is zero at all others.

#include "fastnet/cuda/kernels/halving_pool.cuh"
#include "fastnet/cuda/kernels/norm_sinks.cuh"

namespace fastnet::cuda {
namespace {

using Pairs = Packed<uint32_t, kPack / 2>;
using DxSink = InputGradient<bf16, kPack, false>;

__device__ __nv_bfloat162 pair_of(uint32_t bits) {
  return *reinterpret_cast<__nv_bfloat162*>(&bits);
}

// As in column_reduction_kernel, a thread keeps its channels and moves down the pixels.
template <int kSize>
__global__ void __launch_bounds__(kThreads, 2)
    pool_kernel(const __grid_constant__ PoolGeometry g, BatchNormChannels channels, int pixels,
                const bf16* x, float floor, bf16* y, bf16* chosen_x, Choices choices) {
  const int channel = (blockIdx.x * blockDim.x + threadIdx.x) * kPack;
  if (channel >= g.in.shape.channels) return;
  const Affine<kPack> affine = channels.affine<kPack>(channel);
  for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < pixels; i += gridDim.y * blockDim.y) {
    const Pixel at = g.out.pixel(i);
    Pairs best{}, best_x{}, best_taps{};
    bool first = true;
    visit_box<kSize>(g.window(at.row, at.column), [&](int row, int column, bool /*fresh*/) {
      const Fetched<bf16, kPack> raw(x, g.in.index(at.example, row, column) + channel);
      Pairs value;  // rounded, so that ties fall as they would unfused
      store(reinterpret_cast<bf16*>(&value), affine(raw.floats()));
      const uint32_t taps = g.tap(at.row, at.column, row, column) * 0x10001U;
      for (int k = 0; k < kPack / 2; ++k) {
        const uint32_t wins =
            first ? ~0U : __hgt2_mask(pair_of(value.values[k]), pair_of(best.values[k]));
        const auto take = [wins](uint32_t& old, uint32_t now) {
          old = (now & wins) | (old & ~wins);
        };
        take(best.values[k], value.values[k]);
        take(best_x.values[k], raw.words.values[k]);
        take(best_taps.values[k], taps);
      }
      first = false;
    });
    Floats<kPack> out = load<kPack>(reinterpret_cast<const bf16*>(&best));
    int taps[kPack];
    for (int k = 0; k < kPack; ++k) {
      out[k] = clamped(out[k], floor, INFINITY);
      taps[k] = best_taps.values[k / 2] >> (k % 2 * 16) & 0xff;
    }
    const int64_t index = int64_t{i} * g.out.shape.channels + channel;
    store(y + index, out);
    *reinterpret_cast<Pairs*>(chosen_x + index) = best_x;
    choices.set<kPack, kSize>(index, taps);
  }
}

template <int kSize>
__global__ void __launch_bounds__(kThreads, 2)
    input_gradient_kernel(const __grid_constant__ PoolGeometry g, Images cells, int count,
                          const bf16* dy, Choices choices, const __grid_constant__ DxSink sink) {
  const Shape in = g.in.shape;
  const int channel = (blockIdx.x * blockDim.x + threadIdx.x) * kPack;
  if (channel >= in.channels) return;
  const DxSink::Constants constants = sink.start(channel);
  for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < count; i += gridDim.y * blockDim.y) {
    const Pixel cell = cells.pixel(i);
    const auto for_each_pixel = [&](auto visit) {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int row = g.top(cell.row) + k / 2;
        const int column = g.left(cell.column) + k % 2;
        if (g.in.holds(row, column)) visit(k, (cell.example * in.height + row) * in.width + column);
      }
    };
    Fetched<bf16, kPack> x[4];
    for_each_pixel([&](int k, int pixel) { x[k] = sink.fetch(constants, pixel, 0); });
    Floats<kPack> sums[2][2];
    add_cell_gradient<kSize>(g, cell, channel, dy, choices, sums);
    for_each_pixel([&](int k, int pixel) {
      PartialSums<kPack> unused;
      sink.use(constants, sums[k / 2][k % 2], x[k], pixel, int64_t{pixel} * in.channels + channel,
               unused);
    });
  }
}

PoolGeometry geometry_of(const Lowering& lowering, const PooledNorm& pooled) {
  const Op& op = pooled.pool->ops[0];
  return {*op.as<op::Pool>(), lowering.shape(op.inputs[0]), lowering.shape(op.outputs[0])};
}

Value& chosen_input(Lowering& lowering, const PooledNorm& pooled) {
  return lowering.shared[key_of("pooled input", pooled.norm.mean)];
}

}  // namespace

void add_pooled_normalise(Lowering& lowering, const PooledNorm& pooled) {
  const NormTask& norm = pooled.norm;
  const PoolGeometry geometry = geometry_of(lowering, pooled);
  const ElementwiseEpilogue out = make_epilogue(lowering, *pooled.pool, pooled.pool->ops);
  const Value choices = pooled.pool->ops[0].outputs[1];
  const Value chosen = chosen_input(lowering, pooled) =
      lowering.temporary(lowering.program[norm.x].rows, geometry.out.shape);
  const ColumnGrid grid(out.rows, out.columns, lowering.multiprocessors());
  const auto run = [=](const Context& c) {
    const auto kernel = geometry.pool.window.size.width == 2 ? pool_kernel<2> : pool_kernel<3>;
    kernel<<<grid.grid, grid.block, 0, c.stream>>>(
        geometry, channels_of(norm, c), grid.rows, c.at<bf16>(norm.x), out.floor,
        c.at<bf16>(out.out), c.at<bf16>(chosen), {c.at(choices), false});
  };
  lowering.add({pooled.pool->name() + " + the norm before",
                Lane::main,
                {norm.x, norm.gamma, norm.beta, norm.mean, norm.variance},
                {out.out, chosen, choices},
                run});
}

void add_pooled_norm_grad(Lowering& lowering, const PooledNorm& pooled) {
  const NormGradTask& grad = pooled.grad;
  const PoolGeometry geometry = geometry_of(lowering, pooled);
  const Op& op = pooled.pool_grad->ops[0];
  const Value dy = op.inputs[0];
  const Value choices = op.inputs[1];
  const int examples = grad.rows / grad.positions;

  NormGradTask chosen = grad;
  chosen.x = chosen_input(lowering, pooled);
  chosen.dy = dy;
  chosen.g = {};
  chosen.positions = static_cast<int>(geometry.out.shape.positions());
  chosen.rows = examples * chosen.positions;
  const Value partial =
      add_gradient_sums(lowering, op.layer + ": batch_norm_grad", {lowering, chosen});
  const Value lines = add_parameter_gradients(lowering, op.layer, grad, partial);

  const Shape cells = cells_of(geometry);
  const ColumnGrid grid(examples * static_cast<int>(cells.positions()), grad.columns,
                        lowering.multiprocessors());
  const auto run = [=, x = PiecesPlan(lowering, {grad.x})](const Context& c) {
    const auto kernel =
        geometry.pool.window.size.width == 2 ? input_gradient_kernel<2> : input_gradient_kernel<3>;
    kernel<<<grid.grid, grid.block, 0, c.stream>>>(
        geometry, Images(cells), grid.rows, c.at<bf16>(dy), {c.at(choices), false},
        {channels_of(grad, c), {x, c}, {}, c.at<float>(lines), grad.columns, c.at<bf16>(grad.dx)});
  };
  lowering.add({pooled.pool_grad->name() + " + batch_norm_grad",
                Lane::main,
                {dy, choices, grad.x, grad.gamma, grad.beta, grad.mean, grad.variance, lines},
                {grad.dx},
                run});
}

}  // namespace fastnet::cuda
