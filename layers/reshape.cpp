// flatten and reshape: the same elements, counted channel first, in another shape.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include "layers/geometry.h"
#include "parser/text.h"

namespace fastnet::layers {
namespace {

class Flatten {
 public:
  Flatten(Options& /*options*/, Params& /*params*/, Shape /*in*/) {}

  static Shape shape(Shape in) { return {static_cast<int>(in.size())}; }
  static Value forward(Graph& g, Value x) { return g.reshape(x, shape(g.shape(x))); }
};

class Reshape {
 public:
  Reshape(Options& options, Params& /*params*/, Shape in) : out_(in) {
    const auto text = options.require<std::string>("shape");
    const std::vector<int> sizes = parse_sizes(text, kPositive);
    if (sizes.size() != 3) {
      options.reject("shape", "write shape as channels, height and width, such as 16x4x4, not as " +
                                  parser::quote(text));
      return;
    }
    out_ = options.checked_shape(sizes[0], sizes[1], sizes[2]);
    if (out_.size() == in.size()) return;
    options.misfit("shape", fmt::format("its input of {} has {} elements, but {} has {}",
                                        to_string(in), in.size(), to_string(out_), out_.size()));
  }

  Shape shape() const { return out_; }
  Value forward(Graph& g, Value x) const { return g.reshape(x, out_); }

 private:
  Shape out_;
};

FASTNET_REGISTER_LAYER("flatten", Flatten);
FASTNET_REGISTER_LAYER("reshape", Reshape);

}  // namespace
}  // namespace fastnet::layers
