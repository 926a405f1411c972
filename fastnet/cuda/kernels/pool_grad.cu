// Each input pixel gathers from the windows that hold it, so no two threads write one place.

#include <algorithm>

#include "fastnet/cuda/kernels/elementwise.cuh"
#include "fastnet/cuda/kernels/halving_pool.cuh"

namespace fastnet::cuda {
namespace {

template <class T, int kN, int kSide, bool kChooses>
struct PoolGrad {
  static constexpr int N = kN;
  PoolGeometry geometry;
  const T* dy;
  Choices choices;

  __device__ Floats<N> operator()(int pixel_index, int channel, bool /*live*/) const {
    const Pixel at = geometry.in.pixel(pixel_index);
    const Box box = geometry.outputs_over(at.row, at.column);
    Floats<N> dx;
    if (box.empty()) return dx;
    visit_box<kSide>(box, [&](int i, int j, bool fresh) {
      const int64_t index = geometry.out.index(at.example, i, j) + channel;
      const Floats<N> d = load<N>(dy + index);
      if constexpr (kChooses) {
        choices.add_chosen<N, kSide>(index, fresh ? geometry.tap(i, j, at.row, at.column) : -1, d,
                                     dx);
      } else {
        const float share = fresh ? geometry.share(i, j) : 0;
        for (int k = 0; k < N; ++k) dx[k] += share * d[k];
      }
    });
    return dx;
  }
};

template <class T, int kSize>
__global__ void __launch_bounds__(kThreads)
    halving_grad(const __grid_constant__ PoolGeometry g, const __grid_constant__ Images cells,
                 Divisor packs, int count, const T* dy, Choices choices, T* dx) {
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread >= count) return;
  const auto [cell_number, pack] = packs.divide(thread);
  const Pixel cell = cells.pixel(cell_number);

  Floats<kPack> sums[2][2];
  add_cell_gradient<kSize>(g, cell, pack * kPack, dy, choices, sums);
  for (int u = 0; u < 2; ++u) {
    for (int v = 0; v < 2; ++v) {
      const int row = g.top(cell.row) + u;
      const int column = g.left(cell.column) + v;
      if (g.in.holds(row, column))
        store(dx + g.in.index(cell.example, row, column) + pack * kPack, sums[u][v]);
    }
  }
}

// False if the task is not of that kind.
bool lower_halving_grad(Lowering& lowering, const Task& task, const PoolGeometry& geometry) {
  const Shape in = geometry.in.shape;
  const Shape cells = cells_of(geometry);
  const int64_t count = cells.size() * lowering.program.batch_size;
  if (task.ops.size() > 1 || !halves(geometry.pool) || in.channels % kPack != 0 ||
      count > (1 << 30))
    return false;

  lowering.add(task, [=, op = task.ops[0], type = lowering.compute_type()](const Context& c) {
    with_type(type, [&]<class T>(T) {
      const auto kernel =
          geometry.pool.window.size.width == 2 ? halving_grad<T, 2> : halving_grad<T, 3>;
      kernel<<<ceil_div<int64_t>(count, kThreads), kThreads, 0, c.stream>>>(
          geometry, Images(cells), Divisor(cells.channels), count, c.at<T>(op.inputs[0]),
          {c.at(op.inputs[1]), false}, c.at<T>(op.outputs[0]));
    });
  });
  return true;
}

}  // namespace

void lower_pool_grad(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const op::Pool pool = op.as<op::PoolGrad>()->pool;
  const Value dy = op.inputs[0];
  const Value choices = pool.chooses() ? op.inputs[1] : Value{};
  const bool wide = choices && lowering.type(choices) == DType::i32;
  const PoolGeometry geometry(pool, lowering.shape(op.outputs[0]), lowering.shape(dy));
  if (lower_halving_grad(lowering, task, geometry)) return;

  const int overlap = std::max(ceil_div(pool.window.size.height, pool.window.stride.height),
                               ceil_div(pool.window.size.width, pool.window.stride.width));

  const auto run = [=](const ElementwiseEpilogue& epilogue, const Context& c) {
    with_pack(epilogue, [&]<class T, int N>(PackOf<T, N>) {
      with_side<N>(wide ? kAnySide : overlap, [&](auto side) {
        constexpr int kSide = decltype(side)::value;
        if (choices) {
          launch_elementwise<T>(
              PoolGrad<T, N, kSide, true>{geometry, c.at<T>(dy), {c.at(choices), wide}}, epilogue,
              c);
        } else {
          launch_elementwise<T>(PoolGrad<T, N, kSide, false>{geometry, c.at<T>(dy), {}}, epilogue,
                                c);
        }
      });
    });
  };
  add_elementwise(lowering, task, make_epilogue(lowering, task, task.ops), false, run);
}

}  // namespace fastnet::cuda
