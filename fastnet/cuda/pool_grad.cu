// Each input pixel gathers from the windows that hold it, so no two threads write one place.

#include <algorithm>

#include "fastnet/cuda/pool.cuh"
#include "fastnet/cuda/sweep.cuh"

namespace fastnet::cuda {
namespace {

template <class T, int kN, int kSide, bool kChooses>
struct PoolGrad {
  static constexpr int N = kN;
  PoolGeometry geometry;
  const T* dy;
  Choices choices;

  __device__ Floats<N> operator()(int sweep_row, int channel, bool /*live*/) const {
    const Pixel at = geometry.in.pixel(sweep_row);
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

}  // namespace

void lower_pool_grad(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const op::Pool pool = op.as<op::PoolGrad>()->pool;
  const Value dy = op.inputs[0];
  const Value choices = pool.chooses() ? op.inputs[1] : Value{};
  const bool wide = choices && lowering.type(choices) == DType::i32;
  const PoolGeometry geometry(pool, lowering.shape(op.outputs[0]), lowering.shape(dy));
  const int overlap = std::max(ceil_div(pool.window.size.height, pool.window.stride.height),
                               ceil_div(pool.window.size.width, pool.window.stride.width));

  const auto run = [=](const Tail& tail, const Context& c) {
    with_pack(tail, [&]<class T, int N>(PackOf<T, N>) {
      with_side<N>(wide ? kAnySide : overlap, [&](auto side) {
        constexpr int kSide = decltype(side)::value;
        if (choices) {
          sweep<T>(PoolGrad<T, N, kSide, true>{geometry, c.at<T>(dy), {c.at(choices), wide}}, tail,
                   c);
        } else {
          sweep<T>(PoolGrad<T, N, kSide, false>{geometry, c.at<T>(dy), {}}, tail, c);
        }
      });
    });
  };
  add_sweep(lowering, task, make_tail(lowering, task, task.ops), false, run);
}

}  // namespace fastnet::cuda
