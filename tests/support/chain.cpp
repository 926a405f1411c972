#include "tests/support/chain.h"

#include <algorithm>
#include <cmath>

#include "fastnet/core/random.h"

namespace fastnet::test {
namespace {

constexpr float kSteps = 64;  // of a pixel or a bias, in each unit

int window_count(int length, int size, int stride, int padding, int dilation) {
  return 1 + ceil_div(std::max(0, length + 2 * padding - (size - 1) * dilation - 1), stride);
}

}  // namespace

Chain::Chain(Shape input)
    : input_(input),
      shape_(input),
      normalization_{std::vector<float>(input.size(), 128),
                     std::vector<float>(input.channels, 1 / kSteps)} {}

Chain& Chain::shift(double spread) {
  const Param b = add_param("shift", 1, shape_, spread);
  return then([=](Graph& g, Value x) { return g.bias(x, b); });
}

Chain& Chain::conv(int filters, const op::Conv& conv, Extent out) {
  const Shape shape = slide(filters, conv.window, out);
  const Param w =
      add_param("filters", conv.local ? shape.size() : filters,
                {shape_.channels / conv.groups, conv.window.size.height, conv.window.size.width});
  return then(shape, [=](Graph& g, Value x) { return g.conv(x, w, conv, shape); });
}

Chain& Chain::dense(int outputs) {
  const Param w = add_param("matrix", outputs, shape_);
  return then({outputs}, [=](Graph& g, Value x) { return g.dense(x, w); });
}

Chain& Chain::bias() {
  const Param b = add_param("bias", 1, {shape_.channels}, 0.1);
  return then([=](Graph& g, Value x) { return g.bias(x, b); });
}

Chain& Chain::relu(float floor) {
  return then([=](Graph& g, Value x) { return g.relu(x, floor); });
}

Chain& Chain::activate(Activation function) {
  return then([=](Graph& g, Value x) { return g.activate(x, function); });
}

Chain& Chain::dropout(float keep, float scale) {
  return then([=](Graph& g, Value x) { return g.dropout(x, keep, scale); });
}

Chain& Chain::pool(op::Pool::Kind kind, const Window& window, Extent out) {
  const Shape shape = slide(shape_.channels, window, out);
  return then(shape, [=](Graph& g, Value x) { return g.pool(x, {kind, window}, shape); });
}

Chain& Chain::norm(op::Lrn::Kind kind, int size, float power) {
  // Far stronger than in real networks, or a wrong window would hardly show.
  const bool flat = kind == op::Lrn::Kind::spatial || kind == op::Lrn::Kind::contrast;
  const op::Lrn norm{kind, size, 1.5F / static_cast<float>(flat ? size * size : size), power, 2};
  return then([=](Graph& g, Value x) { return g.norm(x, norm); });
}

Chain& Chain::then(Shape out, Link link) {
  shape_ = out;
  links_.push_back(std::move(link));
  return *this;
}

Chain& Chain::freeze() {
  params_.back().frozen = true;
  return *this;
}

Chain& Chain::classify(int top_k) {
  return cost([=](Graph& g, Value x) { g.cost({.top_k = top_k}, g.softmax(x)); },
              static_cast<int>(shape_.size()));
}

Chain& Chain::cost(const std::function<void(Graph&, Value)>& add_costs, int classes) {
  add_costs_ = add_costs;
  classes_ = classes;
  return *this;
}

Chain& Chain::batch(int size) {
  batch_size_ = size;
  return *this;
}

Chain& Chain::normalize(Normalization normalization) {
  normalization_ = std::move(normalization);
  return *this;
}

Chain& Chain::loose_padding() {
  loose_padding_ = true;
  return *this;
}

Chain& Chain::rough() {
  rough_ = true;
  return *this;
}

Param Chain::add_param(const std::string& kind, int64_t rows, Shape row, double spread) {
  params_.push_back({.name = "link" + std::to_string(links_.size()) + "." + kind,
                     .dims = {rows, row.channels, row.height, row.width},
                     .rows = rows,
                     .row = row});
  spreads_.push_back(spread);
  centres_.push_back(0);
  return {static_cast<int>(params_.size()) - 1};
}

Param Chain::add_state(Shape row, double centre) {
  const Param state = add_param("state", 1, row, 0.25);
  centres_.back() = centre;
  params_.back().is_state = true;
  params_.back().merge_rate = 0.1F;
  return state;
}

Chain::Link Chain::batch_norm_link() {
  const Shape row{shape_.channels};
  const Param gamma = add_param("gamma", 1, row, 0.5);
  centres_.back() = 0.75;  // so a few are negative
  const Param beta = add_param("beta", 1, row, 0.25);
  const Param mean = add_state(row);
  const Param variance = add_state(row, 2);
  return [=](Graph& g, Value x) { return g.batch_norm(x, gamma, beta, mean, variance, 0.01F); };
}

Program Chain::program(Mode mode, const Passes& passes) const {
  Graph g(mode, batch_size_, ParamLayout(params_));
  g.begin_layer("data");
  Value x = g.image(input_);
  for (size_t i = 0; i < links_.size(); ++i) {
    g.begin_layer("link" + std::to_string(i));
    x = links_[i](g, x);
  }
  g.keep(x);
  g.begin_layer("cost");
  if (add_costs_) {
    add_costs_(g, x);
  } else {
    // The offset gives a gradient even to the elements that are zero.
    const Value offset = g.activate(x, {Activation::Kind::linear, 1, -0.25F});
    g.cost({.kind = op::Cost::Kind::squares}, offset);
  }
  return std::move(g).finish(passes);
}

std::vector<double> Chain::weights(uint64_t seed) const {
  const ParamLayout layout(params_);
  Random random(seed);
  std::vector<double> weights(layout.size());
  for (size_t p = 0; p < params_.size(); ++p) {
    const ParamInfo& param = layout.params()[p];
    for (double& w : std::span(weights).subspan(param.offset, param.size())) {
      const double draw = random.normal();
      w = round_to_bf16(spreads_[p] > 0
                            ? centres_[p] + std::round(draw * spreads_[p] * kSteps) / kSteps
                            : draw / std::sqrt(param.row.size()));
    }
  }
  return weights;
}

HostBatch Chain::make_batch(int count, uint64_t seed) const {
  return random_batch(input_, count, classes_, seed, /*margin=*/static_cast<int>(seed % 2) * 3);
}

Shape Chain::slide(int channels, const Window& window, Extent out) const {
  if (out.height > 0) return {channels, out.height, out.width};
  const auto& [size, stride, padding, dilation] = window;
  return {channels,
          window_count(shape_.height, size.height, stride.height, padding.height, dilation.height),
          window_count(shape_.width, size.width, stride.width, padding.width, dilation.width)};
}

}  // namespace fastnet::test
