#include "tests/ops/random_graph.h"

#include <array>

#include "fastnet/core/random.h"
#include "fastnet/graph/views.h"

namespace fastnet::test {
namespace {

using nn::Array;
using nn::Axes;

// Every node broadcasts to the input's shape, so any two can meet, and stays near 1 in size.
class Builder {
 public:
  Builder(Graph& g, Value x, const std::vector<Param>& params, uint64_t seed, bool smooth)
      : g_(g), x_(g, x), random_(seed), smooth_(smooth), nodes_{x_} {
    // No parameter's gradient is then a difference that rounding could swamp.
    for (const Param param : params) nodes_.push_back(tanh(x_) * param);
    for (const Param param : params) nodes_.emplace_back(g, param);
  }

  Value build() {
    Array total = x_;
    for (size_t i = 1; i <= nodes_.size() / 2; ++i) total = total + nodes_[i];
    for (int count = 3 + below(8); count > 0; --count) {
      Array node = next();
      if (below(2) == 0) node = Array(g_, node.store());
      nodes_.push_back(node);
      total = total + node * 0.25;
    }
    return total;
  }

 private:
  int below(int64_t bound) { return static_cast<int>(random_.below(bound)); }
  Array any() { return nodes_[below(2) == 0 ? nodes_.size() - 1 : below(std::ssize(nodes_))]; }
  Array whole() { return any().expand(x_.extents()); }
  Axes axes() { return static_cast<Axes>(1 + below(15)); }

  Array next() {
    switch (below(smooth_ ? 6 : 7)) {
      case 0: return unary(any());
      case 1: return binary(any());
      case 2: return reduced(any());
      case 3: return moved(whole());
      case 4: return released(whole());
      case 5: return below(2) == 0 ? attended(whole()) : placed(any());
      default: return kinked(any());
    }
  }

  Array unary(const Array& a) {
    const Array positive = square(a) + 1;
    switch (below(8)) {
      case 0: return tanh(-a);
      case 1: return sigmoid(a);
      case 2: return erf(a);
      case 3: return exp(-square(a));
      case 4: return log(positive) + log1p(positive);
      case 5: return sqrt(positive);
      case 6: return rsqrt(positive);
      default: return pow(positive, sigmoid(a) - 1);
    }
  }

  Array binary(const Array& a) {
    const Array b = any();
    switch (below(3)) {
      case 0: return a - b / 2;
      case 1: return a * tanh(b);
      default: return a / (square(b) + 1);
    }
  }

  Array reduced(const Array& a) {
    const Axes along = axes();
    if (below(2) == 0) return mean(a, along);
    const Array centred = a - mean(a, along) / 2;
    return centred * rsqrt(mean(square(centred), along) + 1);
  }

  Array moved(const Array& a) {
    const Shape shape = a.shape();
    const Shape size{1 + below(shape.channels), 1 + below(shape.height), 1 + below(shape.width)};
    const auto corner = [&](Shape outer, Shape inner) {
      return Shape{below(outer.channels - inner.channels + 1),
                   below(outer.height - inner.height + 1), below(outer.width - inner.width + 1)};
    };
    switch (below(5)) {
      case 0: {
        const Array part = tanh(slice(a, corner(shape, size), size));
        return pad(part, corner(shape, size), shape);
      }
      case 1: return channel_shuffle(a, shape.channels % 4 == 0 ? 4 : 1);
      case 2:
        return view(transpose(a, below(2) == 0 ? Axes::height : Axes::width, Axes::channels),
                    shape);
      case 3: {
        const Array large = upsample_nearest(a, 2, 3);
        return slice(large, corner(large.shape(), shape), shape);
      }
      default: {
        const Shape joined{2 * shape.channels, shape.height, shape.width};
        const Array both(g_, g_.concat({a, whole()}, joined));
        return slice(tanh(both), {shape.channels / 2, 0, 0}, shape);
      }
    }
  }

  Array released(const Array& a) {
    if (below(2) == 0) return {g_, g_.sum({a, whole()}, {0.5F, 0.25F})};
    return {g_, g_.activate(a, {below(2) == 0 ? Activation::Kind::gelu : Activation::Kind::silu})};
  }

  Array attended(const Array& a) {
    using Form = op::Matmul::Form;
    const Array b = whole();
    const Shape shape = a.shape();
    if (shape.channels <= 40 && below(2) == 0) {
      return matmul(a, tanh(matmul(a, b, Form::transpose_a)) / shape.channels);
    }
    return matmul(tanh(matmul(a, b, Form::transpose_b) / shape.channels) / shape.width, b);
  }

  Array placed(const Array& a) {
    const int axis = below(4);
    const auto count = static_cast<int>(x_.extents()[axis]);
    return a * (floor(nn::arange(g_, static_cast<Axes>(1 << axis), count) / 2) / count + 0.5);
  }

  // Only the input is compared, since every precision holds it exactly.
  Array kinked(const Array& a) {
    switch (below(5)) {
      case 0: return a * amax(x_, axes()) / 2;
      case 1: return where(x_ > 0.25, a, relu(-x_));
      case 2: return a * clamp(x_, -0.5, 1) + abs(x_);
      case 3: return a * nn::bernoulli(g_, 0.6F);
      default: return maximum(x_, amax(x_, Axes::width) / 2) + minimum(x_, 0.5) * equal(x_, 0);
    }
  }

  Graph& g_;
  Array x_;
  Random random_;
  bool smooth_;
  std::vector<Array> nodes_;
};

}  // namespace

Chain random_graph(uint64_t seed, bool smooth) {
  constexpr std::array kChannels{1, 3, 8, 12, 16, 22, 40, 96};
  Random random(seed);
  const auto side = [&] { return 1 + static_cast<int>(random.below(6)); };
  const Shape shape{kChannels[random.below(kChannels.size())], side(), side()};
  Chain chain(shape);
  chain.shift().batch(2 + static_cast<int>(random.below(4)));
  const std::vector<Param> params{chain.add_param("channel", 1, {shape.channels}, 0.5),
                                  chain.add_param("scalar", 1, {}, 0.5),
                                  chain.add_param("row", 1, {1, shape.height, 1}, 0.5),
                                  chain.add_param("element", 1, shape, 0.5)};
  return chain.then([=, rest = random.bits()](Graph& g, Value x) {
    return Builder(g, x, params, rest, smooth).build();
  });
}

}  // namespace fastnet::test
