#include "fastnet/cuda/fold.cuh"

namespace fastnet::cuda {
namespace {

template <class T>
struct TensorSource {
  using Prepared = int;  // an element of the example, or -1
  const T* x;
  Shape shape;

  __device__ Prepared prepare(Origin o) const {
    return o.inside ? shape.index(o.channel, o.row, o.column) : -1;
  }
  template <int N>
  __device__ Floats<N> read(int example, const Prepared* elements) const {
    Floats<N> result;
    for (int i = 0; i < N; ++i) {
      if (elements[i] >= 0) result[i] = x[example * shape.size() + elements[i]];
    }
    return result;
  }
};

// Each element of dx sums the places that it was copied to.
void launch_unfold(const Fold& fold, AnyTensor folded, AnyTensor dx, int64_t examples,
                   cudaStream_t stream) {
  const FoldMap m(fold);
  each(examples * m.in.size(), stream, [=] __device__(int64_t index) {
    const auto& [size, step, padding, dilation] = m.patch;
    const int element = index % m.in.size();
    const int64_t start = index / m.in.size() * m.out.size();
    const auto [group, d] = m.by_depth.divide(element % m.in.channels);
    const int row = element / m.in.channels / m.in.width + padding.height;
    const int column = element / m.in.channels % m.in.width + padding.width;
    float sum = 0;
    for (int u = 0, top = row; u < size.height && top >= 0; ++u, top -= dilation.height) {
      if (top % step.height != 0 || top / step.height >= m.out.height) continue;
      for (int v = 0, left = column; v < size.width && left >= 0; ++v, left -= dilation.width) {
        if (left % step.width != 0 || left / step.width >= m.out.width) continue;
        const int channel = ((group * size.height + u) * size.width + v) * m.depth + d;
        sum += folded[start + m.out.index(channel, top / step.height, left / step.width)];
      }
    }
    dx.set(index, sum);
  });
}

// Filters fold as images do, in patches that tile them.
Fold filter_fold(const Fold& fold, Shape filter) {
  return {.patch = {.size = fold.patch.size, .stride = fold.patch.size},
          .in = filter,
          .out = fold.filter()};
}

Value add_fold(Lowering& lowering, const std::string& name, Value x, const Fold& fold) {
  const int rows = static_cast<int>(lowering.program[x].rows);
  const Value out = lowering.temporary(rows, fold.out);
  const auto run = [=, type = lowering.compute_type(),
                    sms = lowering.multiprocessors()](const Context& c) {
    with_type(type, [&]<class T>(T) {
      launch_fold(fold, TensorSource<T>{c.at<T>(x), fold.in}, c.at<T>(out), rows, sms, c.stream);
    });
  };
  lowering.add({name, Lane::main, {x}, {out}, run});
  return out;
}

void add_unfold(Lowering& lowering, const std::string& name, Lane lane, Value folded, Value out,
                const Fold& fold) {
  const auto run = [=, rows = lowering.program[out].rows,
                    type = lowering.compute_type()](const Context& c) {
    launch_unfold(fold, {c.at(folded), type}, {c.at(out), type}, rows, c.stream);
  };
  lowering.add({name, lane, {folded}, {out}, run});
}

Value& shared_fold(Lowering& lowering, Value x, const Fold& fold) {
  std::string key = "fold " + std::to_string(x.id) + " " + to_string(fold.out) + " " +
                    std::to_string(fold.groups);
  for (const Extent e :
       {fold.patch.size, fold.patch.stride, fold.patch.padding, fold.patch.dilation}) {
    key += " " + std::to_string(e.height) + " " + std::to_string(e.width);
  }
  return lowering.shared[key];
}

bool is_image(const Program& program, Value x) {
  return std::any_of(program.ops.begin(), program.ops.end(),
                     [x](const Op& op) { return op.is<op::Image>() && op.outputs[0] == x; });
}

}  // namespace

Value folded_input(Lowering& lowering, const std::string& layer, Value x, const Fold& fold) {
  Value& folded = shared_fold(lowering, x, fold);
  if (folded) return folded;
  if (lowering.options.passes.fuse && is_image(lowering.program, x)) {
    folded = lowering.temporary(lowering.program[x].rows, fold.out);
    add_image_launch(lowering, layer + ": image + fold", folded, fold);
  } else {
    folded = add_fold(lowering, layer + ": fold", x, fold);
  }
  return folded;
}

Value folded_weights(Lowering& lowering, const std::string& layer, Value w, const Fold& fold) {
  const Fold filters = filter_fold(fold, lowering.shape(w));
  Value& folded = shared_fold(lowering, w, filters);
  if (!folded) folded = add_fold(lowering, layer + ": fold weights", w, filters);
  return folded;
}

void unfold_input_grad(Lowering& lowering, const std::string& layer, Value folded, Value dx,
                       const Fold& fold) {
  add_unfold(lowering, layer + ": unfold", Lane::main, folded, dx, fold);
}

void unfold_weight_grad(Lowering& lowering, const std::string& layer, Value folded, Value dw,
                        const Fold& fold) {
  add_unfold(lowering, layer + ": unfold weights", lowering.launches.back().lane, folded, dw,
             filter_fold(fold, lowering.shape(dw)));
}

}  // namespace fastnet::cuda
