#pragma once

// Small networks for tests, written as a chain of calls rather than as a .cfg file.

#include <functional>
#include <string>
#include <vector>

#include "fastnet/graph/graph.h"
#include "tests/support/backends.h"

namespace fastnet::test {

constexpr Window square(int size, int stride = 1, int padding = 0) {
  return {.size = {size, size}, .stride = {stride, stride}, .padding = {padding, padding}};
}

// Pixels and biases are multiples of 1/64, and weights are exact in bf16. So every precision
// starts from the same numbers, and meets the same ties.
class Chain {
 public:
  using Link = std::function<Value(Graph&, Value)>;

  explicit Chain(Shape input);

  // Adds a bias to every element. First in a chain, it makes the next op pass a gradient back.
  Chain& shift(double spread = 0.25);
  // The last window may hang over the edge, as in a .cfg file, unless `out` says otherwise.
  Chain& conv(int filters, const op::Conv& conv, Extent out = {0, 0});
  Chain& conv(int filters, const Window& window) { return conv(filters, op::Conv{window}); }
  Chain& dense(int outputs);
  Chain& bias();
  Chain& relu(float floor = 0);
  Chain& activate(Activation function);
  Chain& dropout(float keep, float scale);
  Chain& pool(op::Pool::Kind kind, const Window& window, Extent out = {0, 0});
  Chain& norm(op::Lrn::Kind kind, int size, float power = 0.75F);
  Chain& batch_norm() { return then(batch_norm_link()); }
  Chain& then(const Link& link) { return then(shape_, link); }
  Chain& then(Shape out, Link link);
  Chain& freeze();  // the latest parameter
  // Ends in a softmax and its log loss. A chain with no cost ends in a sum of squares.
  Chain& classify(int top_k = 1);
  Chain& cost(const std::function<void(Graph&, Value)>& add_costs, int classes);

  Chain& batch(int size);
  Chain& normalize(Normalization normalization);
  // Says that a ReLU or a choice follows rounded values, so that narrow types may flip it.
  Chain& rough();
  // Says that a pass may leave any finite values in the outputs of a short batch's padding.
  Chain& loose_padding();

  // Its weights are drawn with the deviation `spread`, or for 0 with one that keeps the variance.
  Param add_param(const std::string& kind, int64_t rows, Shape row, double spread = 0);
  Param add_state(Shape row, double centre = 0);
  Link batch_norm_link();  // adds its parameters, for use in a branch

  Shape shape() const { return shape_; }
  int batch_size() const { return batch_size_; }
  bool is_rough() const { return rough_; }
  bool has_loose_padding() const { return loose_padding_; }
  const Normalization& normalization() const { return normalization_; }
  // Its one output is the end of the chain, before any cost.
  Program program(Mode mode, const Passes& passes = {}) const;
  std::vector<double> weights(uint64_t seed = 1) const;
  HostBatch make_batch(int count, uint64_t seed) const;

 private:
  Shape slide(int channels, const Window& window, Extent out) const;

  Shape input_;
  Shape shape_;
  int batch_size_ = 5;
  int classes_ = 1;
  bool rough_ = false;
  bool loose_padding_ = false;
  Normalization normalization_;
  std::vector<ParamInfo> params_;
  std::vector<double> spreads_;
  std::vector<double> centres_;
  std::vector<Link> links_;
  std::function<void(Graph&, Value)> add_costs_;
};

}  // namespace fastnet::test
