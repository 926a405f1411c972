// pad: a border around the image. Where its width is negative, pixels are cut off.

#include <fastnet/layer.h>

#include <algorithm>

namespace fastnet::layers {
namespace {

class Pad {
 public:
  Pad(Options& options, Params& /*params*/, Shape in) : value_(options.get("value", 0.0F)) {
    const auto border = [&](const char* key) {
      return options.get(key, 0, {-kMaxWindowSide, kMaxWindowSide});
    };
    const int top = border("top");
    const int bottom = border("bottom");
    const int left = border("left");
    const int right = border("right");
    from_ = {0, std::max(-top, 0), std::max(-left, 0)};
    to_ = {0, std::max(top, 0), std::max(left, 0)};
    kept_ = options.checked_shape(in.channels, in.height - from_.height + std::min(bottom, 0),
                                  in.width - from_.width + std::min(right, 0));
    out_ = options.checked_shape(in.channels, in.height + top + bottom, in.width + left + right);
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    const nn::Array y = pad(nn::slice({g, x}, from_, kept_), to_, out_);
    if (value_ == 0) return y;
    const nn::Array row = nn::arange(g, nn::Axes::height, out_.height) - to_.height;
    const nn::Array column = nn::arange(g, nn::Axes::width, out_.width) - to_.width;
    return where((row >= 0) * (row < kept_.height) * (column >= 0) * (column < kept_.width), y,
                 value_);
  }

 private:
  float value_;
  Shape kept_;  // the part of the input that stays
  Shape from_;  // its corner there
  Shape to_;    // and in the output
  Shape out_;
};

FASTNET_REGISTER_LAYER("pad", Pad);

}  // namespace
}  // namespace fastnet::layers
