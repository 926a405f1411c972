// From a batch's bytes and labels to the network's inputs.

#include "fastnet/cuda/kernels/im2col.cuh"

namespace fastnet::cuda {
namespace {

// Crops, mirrors and normalises.
struct PixelSource {
  struct Prepared {
    int offset;    // from the crop's corner
    int mirrored;  // the same in a mirrored crop
    float mean;
    float scale;  // 0 outside the image
  };

  const uint8_t* pixels;
  Shape stored;
  Shape shape;
  const float* mean;
  const float* scale;
  const StepInput* input;
  const Sample* samples;

  __device__ Prepared prepare(Origin o) const {
    if (!o.inside) return {};
    // In 32 bits, which is much the cheaper.
    const auto index = [&](int width, int column) {
      return (o.row * width + column) * shape.channels + o.channel;
    };
    return {index(stored.width, o.column), index(stored.width, shape.width - 1 - o.column),
            mean != nullptr ? mean[index(shape.width, o.column)] : 0,
            scale != nullptr ? scale[o.channel] : 1};
  }

  template <int N>
  __device__ Floats<N> read(int example, const Prepared* p) const {
    const Sample sample = samples[example];
    const bool real = example < input->batch.count;
    const uint8_t* corner = pixels + sample.image * stored.size() +
                            (sample.top * stored.width + sample.left) * stored.channels;
    Floats<N> x;
    for (int i = 0; i < N; ++i) {
      const uint32_t offset = sample.mirror != 0 ? p[i].mirrored : p[i].offset;
      x[i] = real ? (__ldg(corner + offset) - p[i].mean) * p[i].scale : 0;
    }
    return x;
  }
};

void launch_labels(const StepInput* input, const Sample* samples, bool one_hot, AnyTensor out,
                   int64_t rows, int size, cudaStream_t stream) {
  each(rows * size, stream, [=] __device__(int64_t i) {
    const augment::SoftLabel t = augment::soft_label(samples, input->batch, i / size);
    out.set(i, one_hot ? t[i % size] : t.own);
  });
}

}  // namespace

void add_image_launch(Lowering& lowering, const std::string& name, Value out,
                      const Im2col& im2col) {
  const float* mean = lowering.constant(lowering.options.normalization.mean);
  const float* scale = lowering.constant(lowering.options.normalization.scale);
  const auto run = [=, rows = lowering.program.batch_size, type = lowering.compute_type(),
                    sms = lowering.multiprocessors()](const Context& c) {
    const PixelSource source{c.batch->pixels, c.batch->stored, im2col.in, mean,
                             scale,           c.input,         c.samples};
    with_type(type, [&]<class T>(T) {
      launch_im2col(im2col, source, c.at<T>(out), rows, sms, c.stream);
    });
  };
  lowering.add({.name = name, .writes = {out}, .run = run, .reads_pixels = true});
}

void lower_image(Lowering& lowering, const Task& task) {
  const Value out = task.writes[0];
  add_image_launch(lowering, task.name(), out,
                   {.in = lowering.shape(out), .out = lowering.shape(out)});
}

void lower_label(Lowering& lowering, const Task& task) {
  const Value out = task.writes[0];
  const bool one_hot = task.ops[0].as<op::Label>()->one_hot;
  lowering.add(task,
               [=, like = lowering.program[out], type = lowering.compute_type()](const Context& c) {
                 launch_labels(c.input, c.samples, one_hot, {c.at(out), type}, like.rows,
                               like.shape.channels, c.stream);
               });
}

}  // namespace fastnet::cuda
