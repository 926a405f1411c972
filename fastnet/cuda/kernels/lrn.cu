// The vectorised norms. The gradient's formula is in channel_norm.cuh.

#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/cuda/kernels/lrn.cuh"
#include "fastnet/cuda/kernels/pixels.cuh"

namespace fastnet::cuda {
namespace {

template <int kSide>
struct Neighbourhood {
  Images images;
  op::Lrn norm;

  // The sum of term(x) over a window that starts `before` pixels up and to the left.
  template <class T, class Term>
  __device__ Floats<kPack> sum(const T* x, int pixel_index, int channel, int before,
                               Term term) const {
    const Pixel at = images.pixel(pixel_index);
    const Box box = images.cut(at.row - before, at.column - before, norm.size, norm.size);
    Floats<kPack> total;
    visit_box<kSide>(box, [&](int row, int column, bool fresh) {
      const Floats<kPack> value = load<kPack>(x + images.index(at.example, row, column) + channel);
      for (int i = 0; i < kPack; ++i) total[i] += fresh ? term(value[i]) : 0;
    });
    return total;
  }

  template <class T>
  __device__ Floats<kPack> base(const T* x, int pixel_index, int channel) const {
    Floats<kPack> total =
        sum(x, pixel_index, channel, norm.size / 2, [](float v) { return v * v; });
    for (int i = 0; i < kPack; ++i) total[i] = norm.offset + norm.scale * total[i];
    return total;
  }
};

template <class T, int kSide>
struct SpatialNorm {
  static constexpr int N = kPack;
  Neighbourhood<kSide> around;
  Read<T, N> x;

  __device__ Floats<N> operator()(int row, int channel, bool live) const {
    Floats<N> y = x(row, channel, live);
    const Floats<N> base = around.base(x.x, row, channel);
    for (int i = 0; i < N; ++i) y[i] *= inverse_power(base[i], around.norm.power);
    return y;
  }
};

// The gradient's first pass: returns each window's pull on its pixels, and stores dy base^-p.
template <class T, int kSide>
struct SpatialPull {
  static constexpr int N = kPack;
  Neighbourhood<kSide> around;
  Read<T, N> x;
  Read<T, N> dy;
  float* direct;

  __device__ Floats<N> operator()(int row, int channel, bool live) const {
    Floats<N> pull = x(row, channel, live);
    Floats<N> d = dy(row, channel, live);
    const Floats<N> base = around.base(x.x, row, channel);
    for (int i = 0; i < N; ++i) {
      const float scaled = d[i] * inverse_power(base[i], around.norm.power + 1);
      pull[i] *= scaled;
      d[i] = scaled * base[i];
    }
    if (live) store(direct + int64_t{row} * x.columns + channel, d);
    return pull;
  }
};

template <class T, int kSide>
struct SpatialNormGrad {
  static constexpr int N = kPack;
  Neighbourhood<kSide> around;
  Read<T, N> x;
  Read<float, N> direct;
  const T* pulls;

  __device__ Floats<N> operator()(int row, int channel, bool live) const {
    const op::Lrn& norm = around.norm;
    const Floats<N> value = x(row, channel, live);
    Floats<N> dx = direct(row, channel, live);
    const Floats<N> pull =
        around.sum(pulls, row, channel, (norm.size - 1) / 2, [](float v) { return v; });
    for (int i = 0; i < N; ++i) dx[i] -= 2 * norm.power * norm.scale * value[i] * pull[i];
    return dx;
  }
};

// Makes a ElementwiseRun from make(T, neighbourhood, read, context), which returns the source.
template <class Make>
ElementwiseRun spatial_pass(const op::Lrn& norm, Shape shape, Make make) {
  return [=](const ElementwiseEpilogue& epilogue, const Context& c) {
    with_type(epilogue.type, [&]<class T>(T) {
      const auto read = [&](Value v) { return Read<T, kPack>{c.at<T>(v), epilogue.columns}; };
      if (norm.size <= 3) {
        launch_elementwise<T>(make(T{}, Neighbourhood<3>{Images(shape), norm}, read, c), epilogue,
                              c);
      } else {
        launch_elementwise<T>(make(T{}, Neighbourhood<0>{Images(shape), norm}, read, c), epilogue,
                              c);
      }
    });
  };
}

void lower_spatial_grad(Lowering& lowering, const Task& task, const op::Lrn& norm,
                        const ElementwiseEpilogue& epilogue) {
  const Value dy = task.ops[0].inputs[0];
  const Value x = task.ops[0].inputs[1];
  const Tensor like = lowering.program[x];
  const Value pulls = lowering.temporary(like.rows, like.shape);
  const Value direct = lowering.temporary(like.rows, like.shape, Tensor::Element::wide);

  add_elementwise(
      lowering, {task.ops[0].layer + ": norm_grad windows", Lane::main, {dy, x}, {pulls, direct}},
      plain_epilogue(lowering, pulls), false,
      spatial_pass(
          norm, like.shape,
          [=]<class T, int kSide>(T, Neighbourhood<kSide> around, auto read, const Context& c) {
            return SpatialPull<T, kSide>{around, read(x), read(dy), c.at<float>(direct)};
          }));
  add_elementwise(
      lowering,
      {task.name(),
       Lane::main,
       {x, pulls, direct, epilogue.bias, epilogue.relu_output},
       task.writes},
      epilogue, false,
      spatial_pass(
          norm, like.shape,
          [=]<class T, int kSide>(T, Neighbourhood<kSide> around, auto read, const Context& c) {
            return SpatialNormGrad<T, kSide>{
                around, read(x), {c.at<float>(direct), like.shape.channels}, c.at<T>(pulls)};
          }));
}

}  // namespace

void lower_lrn(Lowering& lowering, const Task& task) {
  const Op& op = task.ops[0];
  const op::Lrn norm = *lrn_of(op);
  const Value x = op.inputs.back();
  const Value dy = op.is<op::LrnGrad>() ? op.inputs[0] : Value{};
  const ElementwiseEpilogue epilogue = make_epilogue(lowering, task, task.ops);

  if (norm.kind == op::Lrn::Kind::channels) {
    add_elementwise(lowering, task, epilogue, true,
                    [=](const ElementwiseEpilogue& t, const Context& c) {
                      with_type(t.type, [&]<class T>(T) {
                        const Read<T, kPack> read_x{c.at<T>(x), t.columns};
                        if (dy)
                          return launch_elementwise<T>(
                              ChannelLrnGrad<T>{{c.at<T>(dy), t.columns}, read_x, norm}, t, c);
                        launch_elementwise<T>(ChannelLrn<Read<T, kPack>>{read_x, norm}, t, c);
                      });
                    });
  } else if (dy) {
    lower_spatial_grad(lowering, task, norm, epilogue);
  } else {
    add_elementwise(lowering, task, epilogue, false,
                    spatial_pass(norm, lowering.shape(x),
                                 [=]<class T, int kSide>(T, Neighbourhood<kSide> around, auto read,
                                                         const Context&) {
                                   return SpatialNorm<T, kSide>{around, read(x)};
                                 }));
  }
}

}  // namespace fastnet::cuda
