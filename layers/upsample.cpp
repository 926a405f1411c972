// upsample: PyTorch's interpolate(), nearest or bilinear.

#include <fastnet/layer.h>

#include <algorithm>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

class Upsample {
 public:
  Upsample(Options& options, Params& /*params*/, Shape in)
      : bilinear_(options.choice("mode", {"nearest", "bilinear"}, 0) == 1),
        align_corners_(options.get("alignCorners", false)) {
    if (options.has("scale") == options.has("size")) {
      options.reject("size", "give either scale or size, such as scale=2");
    }
    if (align_corners_ && !bilinear_) {
      options.warn("alignCorners", "alignCorners has no effect unless mode=bilinear");
    }
    const Extent scale = read_pairs(options, "scale", 1, kWindowSide)[0];
    const Extent size = read_pairs(options, "size", 1, kWindowSide)[0];
    out_ = options.has("size")
               ? options.checked_shape(in.channels, size.height, size.width)
               : options.checked_shape(in.channels, int64_t{in.height} * scale.height,
                                       int64_t{in.width} * scale.width);
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    const Shape in = g.shape(x);
    if (!bilinear_ && out_.height % in.height == 0 && out_.width % in.width == 0) {
      return nn::upsample_nearest({g, x}, out_.height / in.height, out_.width / in.width);
    }
    // The rows are mixed as the columns are, once each row is viewed as a single pixel.
    const nn::Array wide = mix_columns({g, x}, out_.width);
    const nn::Array rows = view(wide, {out_.width * in.channels, 1, in.height});
    return view(mix_columns(rows, out_.height), out_);
  }

 private:
  // A product with the matrix that says how much of input column j is in output column i.
  nn::Array mix_columns(const nn::Array& x, int outputs) const {
    const int inputs = x.shape().width;
    if (inputs == outputs) return x;
    const nn::Array i = nn::arange(x.graph(), nn::Axes::width, outputs);
    const nn::Array j = nn::arange(x.graph(), nn::Axes::channels, inputs);
    if (!bilinear_) {
      // j = floor(i * inputs / outputs), in whole numbers.
      return matmul((j * outputs <= i * inputs) * (i * inputs < (j + 1) * outputs), x);
    }
    const double step = align_corners_ ? (inputs - 1.0) / std::max(outputs - 1, 1)
                                       : static_cast<double>(inputs) / outputs;
    const nn::Array source = align_corners_ ? i * step : (i + 0.5) * step - 0.5;
    return matmul(relu(1 - abs(clamp(source, 0, inputs - 1) - j)), x);
  }

  bool bilinear_;
  bool align_corners_;
  Shape out_;
};

FASTNET_REGISTER_LAYER("upsample", Upsample);

}  // namespace
}  // namespace fastnet::layers
