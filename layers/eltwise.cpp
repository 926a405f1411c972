// eltsum, eltmax and multiply join their inputs element by element, with broadcasting.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace fastnet::layers {
namespace {

bool have_equal_lengths(const Shapes& in) {
  return std::ranges::all_of(in, [&](Shape shape) { return shape.size() == in[0].size(); });
}

Shape broadcast(Options& options, const Shapes& in) {
  Shape out = in[0];
  for (const Shape shape : in) {
    for (const auto axis : {&Shape::channels, &Shape::height, &Shape::width}) {
      if (shape.*axis != out.*axis && std::min(shape.*axis, out.*axis) > 1) {
        options.misfit("inputs", fmt::format("its inputs must have equal lengths along each axis, "
                                             "or a length of 1, but are {} and {}",
                                             to_string(in[0]), to_string(shape)));
      }
      out.*axis = std::max(out.*axis, shape.*axis);
    }
  }
  return out;
}

// As in cuda-convnet, inputs of equal length all take the first one's shape.
class Join {
 public:
  Join(Options& options, const Shapes& in)
      : alike_(have_equal_lengths(in)), out_(alike_ ? in[0] : broadcast(options, in)) {}

  Shape shape() const { return out_; }

 protected:
  bool alike() const { return alike_; }

 private:
  bool alike_;
  Shape out_;
};

class ElementwiseSum : public Join {
 public:
  ElementwiseSum(Options& options, Params& /*params*/, const Shapes& in)
      : Join(options, in), coefficients_(options.tunable().get_each("coeffs", 1.0F)) {}

  Value forward(Graph& g, const Values& xs) const {
    if (alike()) return g.sum(xs, coefficients_);
    nn::Array y = nn::Array(g, xs[0]) * coefficients_[0];
    for (size_t i = 1; i < xs.size(); ++i) y = y + nn::Array(g, xs[i]) * coefficients_[i];
    return y;
  }

 private:
  std::vector<float> coefficients_;
};

class ElementwiseMax : public Join {
 public:
  static constexpr int kMinInputs = 2;

  ElementwiseMax(Options& options, Params& /*params*/, const Shapes& in) : Join(options, in) {}

  Value forward(Graph& g, const Values& xs) const {
    Value y = xs[0];
    for (const Value x : std::span(xs).subspan(1)) {
      y = alike() ? g.max(y, x) : Value(maximum(nn::Array(g, y), x));
    }
    return y;
  }
};

class Multiply {
 public:
  static constexpr int kMinInputs = 2;

  Multiply(Options& options, Params& /*params*/, const Shapes& in) : out_(broadcast(options, in)) {}

  Shape shape() const { return out_; }

  static Value forward(Graph& g, const Values& xs) {
    nn::Array y(g, xs[0]);
    for (const Value x : std::span(xs).subspan(1)) y = y * x;
    return y;
  }

 private:
  Shape out_;
};

FASTNET_REGISTER_LAYER("eltsum", ElementwiseSum);
FASTNET_REGISTER_LAYER("eltmax", ElementwiseMax);
FASTNET_REGISTER_LAYER("multiply", Multiply);

}  // namespace
}  // namespace fastnet::layers
