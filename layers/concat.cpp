// concat and pass: the inputs end to end. Images of one size stay an image, with all the channels.

#include <fastnet/layer.h>

namespace fastnet::layers {
namespace {

class Concat {
 public:
  Concat(Options& options, Params& /*params*/, const Shapes& in) {
    int64_t length = 0;
    bool same_size = true;
    for (const Shape shape : in) {
      length += shape.size();
      same_size = same_size && shape.height == in[0].height && shape.width == in[0].width;
    }
    out_ = same_size ? options.checked_shape(length / in[0].positions(), in[0].height, in[0].width)
                     : options.checked_shape(length);
  }

  Shape shape() const { return out_; }
  Value forward(Graph& g, const Values& xs) const {
    return xs.size() == 1 ? xs[0] : g.concat(xs, out_);
  }

 private:
  Shape out_;
};

FASTNET_REGISTER_LAYER("concat", Concat);
FASTNET_REGISTER_LAYER("pass", Concat);

}  // namespace
}  // namespace fastnet::layers
