#include "fastnet/cuda/kernels/im2col.cuh"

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
void launch_col2im(const Im2col& im2col, AnyTensor patches, AnyTensor dx, int64_t examples,
                   cudaStream_t stream) {
  const Im2colMap m(im2col);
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
        sum += patches[start + m.out.index(channel, top / step.height, left / step.width)];
      }
    }
    dx.set(index, sum);
  });
}

// Filters are cut as images are, into patches that tile them.
Im2col filter_im2col(const Im2col& im2col, Shape filter) {
  return {.patch = {.size = im2col.patch.size, .stride = im2col.patch.size},
          .in = filter,
          .out = im2col.filter()};
}

Value add_im2col(Lowering& lowering, const std::string& name, Value x, const Im2col& im2col) {
  const int rows = static_cast<int>(lowering.program[x].rows);
  const Value out = lowering.temporary(rows, im2col.out);
  const auto run = [=, type = lowering.compute_type(),
                    sms = lowering.multiprocessors()](const Context& c) {
    with_type(type, [&]<class T>(T) {
      launch_im2col(im2col, TensorSource<T>{c.at<T>(x), im2col.in}, c.at<T>(out), rows, sms,
                    c.stream);
    });
  };
  lowering.add({name, Lane::main, {x}, {out}, run});
  return out;
}

void add_col2im(Lowering& lowering, const std::string& name, Lane lane, Value patches, Value out,
                const Im2col& im2col) {
  const auto run = [=, rows = lowering.program[out].rows,
                    type = lowering.compute_type()](const Context& c) {
    launch_col2im(im2col, {c.at(patches), type}, {c.at(out), type}, rows, c.stream);
  };
  lowering.add({name, lane, {patches}, {out}, run});
}

Value& shared_im2col(Lowering& lowering, Value x, const Im2col& im2col) {
  std::string key = "im2col " + std::to_string(x.id) + " " + to_string(im2col.out) + " " +
                    std::to_string(im2col.groups);
  for (const Extent e :
       {im2col.patch.size, im2col.patch.stride, im2col.patch.padding, im2col.patch.dilation}) {
    key += " " + std::to_string(e.height) + " " + std::to_string(e.width);
  }
  return lowering.shared[key];
}

bool is_image(const Program& program, Value x) {
  return std::any_of(program.ops.begin(), program.ops.end(),
                     [x](const Op& op) { return op.is<op::Image>() && op.outputs[0] == x; });
}

}  // namespace

Value im2col_input(Lowering& lowering, const std::string& layer, Value x, const Im2col& im2col) {
  Value& patches = shared_im2col(lowering, x, im2col);
  if (patches) return patches;
  if (lowering.options.passes.fuse && is_image(lowering.program, x)) {
    patches = lowering.temporary(lowering.program[x].rows, im2col.out);
    add_image_launch(lowering, layer + ": image + im2col", patches, im2col);
  } else {
    patches = add_im2col(lowering, layer + ": im2col", x, im2col);
  }
  return patches;
}

Value im2col_weights(Lowering& lowering, const std::string& layer, Value w, const Im2col& im2col) {
  const Im2col filters = filter_im2col(im2col, lowering.shape(w));
  Value& patches = shared_im2col(lowering, w, filters);
  if (!patches) patches = add_im2col(lowering, layer + ": im2col weights", w, filters);
  return patches;
}

void col2im_dgrad(Lowering& lowering, const std::string& layer, Value patches, Value dx,
                  const Im2col& im2col) {
  add_col2im(lowering, layer + ": unfold", Lane::main, patches, dx, im2col);
}

void col2im_wgrad(Lowering& lowering, const std::string& layer, Value patches, Value dw,
                  const Im2col& im2col) {
  add_col2im(lowering, layer + ": unfold weights", lowering.launches.back().lane, patches, dw,
             filter_im2col(im2col, lowering.shape(dw)));
}

}  // namespace fastnet::cuda
