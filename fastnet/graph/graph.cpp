#include "fastnet/graph/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "fastnet/core/error.h"
#include "fastnet/core/random.h"
#include "fastnet/core/targets.h"
#include "fastnet/graph/array.h"
#include "fastnet/graph/gather_table.h"
#include "fastnet/graph/passes/autodiff.h"
#include "fastnet/graph/passes/pool_first.h"

namespace fastnet {
namespace {

// Whether the first and last of `count` windows touch a side of `length` pixels.
bool windows_touch(int length, int size, int stride, int padding, int count) {
  return padding < size && (count - 1) * stride - padding < length;
}

}  // namespace

Graph::Graph(Mode mode, int batch_size, ParamLayout params)
    : program_{.mode = mode, .batch_size = batch_size, .params = std::move(params)} {}

Value Graph::image(Shape shape) { return emit_one(op::Image{}, {}, shape); }

Value Graph::label_number() { return emit_one(op::Label{}, {}, Shape{}); }

Value Graph::label_one_hot(int classes) {
  return emit_one(op::Label{.one_hot = true}, {}, Shape{classes});
}

Value Graph::target(op::Target target, Shape shape, Tensor::Element element) {
  return emit(std::move(target), {}, {{program_.batch_size, shape, element}})[0];
}

Value Graph::param(Param param) {
  Tensor tensor = like(param);
  tensor.home = Tensor::Home::weights;
  tensor.param = param.index;
  // Each use is a tensor of its own, so that each has its own share of the gradient.
  param_uses_.push_back({param, add_tensor(tensor)});
  return param_uses_.back().value;
}

Tensor Graph::like(Param param) const {
  require(param.index >= 0 && param.index < std::ssize(program_.params.params()),
          "uses a parameter that was never added");
  const ParamInfo& info = program_.params.params()[param.index];
  return {.rows = info.rows,
          .shape = info.row,
          .element = info.is_state ? Tensor::Element::wide : Tensor::Element::real};
}

void Graph::check_filters(Shape in, Param weight, const op::Conv& conv, Shape out) const {
  require(in.channels % conv.groups == 0 && out.channels % conv.groups == 0,
          fmt::format("{} groups do not divide {} inputs and {} outputs", conv.groups, in.channels,
                      out.channels));
  const Shape filter{in.channels / conv.groups, conv.window.size.height, conv.window.size.width};
  const int64_t filters = conv.local ? out.size() : out.channels;
  const Tensor w = like(weight);
  require(w.shape == filter && w.rows == filters,
          fmt::format("needs {} filters of {}, but has {} of {}", filters, to_string(filter),
                      w.rows, to_string(w.shape)));
}

Value Graph::conv(Value x, Param weight, const op::Conv& conv, Shape out) {
  check_filters(shape(x), weight, conv, out);
  return emit_one(conv, {x, param(weight)}, out);
}

Value Graph::conv_transpose(Value x, Param weight, const op::Conv& conv, Shape out) {
  require(!conv.local, "a transposed convolution cannot be local");
  check_filters(out, weight, conv, shape(x));
  return emit_one(op::ConvDgrad{conv}, {x, param(weight)}, out);
}

Value Graph::dense(Value x, Param weight) {
  const Tensor w = like(weight);
  return emit_one(op::Dense{}, {reshape(x, w.shape), param(weight)},
                  Shape{static_cast<int>(w.rows)});
}

Value Graph::bias(Value x, Param bias) {
  const int64_t size = like(bias).size();
  require(size == shape(x).channels || size == shape(x).size(),
          fmt::format("{} biases do not fit an input of {}", size, to_string(shape(x))));
  return emit_one(op::Bias{}, {x, param(bias)}, shape(x));
}

Value Graph::relu(Value x, float floor) { return emit_one(op::Relu{floor}, {x}, shape(x)); }

Value Graph::activate(Value x, Activation function) {
  return emit_one(op::Activate{function}, {x}, shape(x));
}

Value Graph::dropout(Value x, float keep, float scale) {
  const auto earlier = std::ranges::count_if(
      program_.ops, [this](const Op& op) { return op.layer == layer_ && op.is<op::Dropout>(); });
  return emit_one(op::Dropout{keep, scale, mix(earlier, layer_)}, {x}, shape(x));
}

Value Graph::pool(Value x, const op::Pool& pool, Shape out) {
  const Shape in = shape(x);
  const auto& [size, stride, padding, dilation] = pool.window;
  require(out.channels == in.channels, "a pool cannot change the number of channels");
  require(windows_touch(in.height, size.height, stride.height, padding.height, out.height) &&
              windows_touch(in.width, size.width, stride.width, padding.width, out.width),
          "a pooling window lies wholly outside the image");
  std::vector<Tensor> outputs{per_example(out)};
  if (training() && pool.chooses()) {
    outputs.push_back(per_example(out));
    const bool fits_byte = int64_t{size.height} * size.width <= 256;
    outputs[1].element = fits_byte ? Tensor::Element::byte : Tensor::Element::integer;
  }
  return emit(pool, {x}, outputs)[0];
}

Value Graph::norm(Value x, const op::Lrn& norm) { return emit_one(norm, {x}, shape(x)); }

Value Graph::batch_norm(Value x, Param gamma, Param beta, Param running_mean,
                        Param running_variance, float epsilon) {
  const Shape in = shape(x);
  for (const Param each : {gamma, beta, running_mean, running_variance}) {
    require(like(each).size() == in.channels,
            fmt::format("{} values do not fit an input of {}", like(each).size(), to_string(in)));
  }
  const op::BatchNorm norm{epsilon};
  if (!training() || program_.params.params()[running_mean.index].frozen) {
    return emit_one(
        norm, {x, param(gamma), param(beta), param(running_mean), param(running_variance)}, in);
  }
  const Tensor variance = like(running_variance);
  const std::vector<Value> outputs =
      emit(norm, {x, param(gamma), param(beta)},
           {per_example(in), like(running_mean), variance, variance});
  observe(running_mean, outputs[1]);
  observe(running_variance, outputs[3]);
  return outputs[0];
}

Value Graph::softmax(Value x) {
  x = flatten(x);
  return emit_one(op::Softmax{}, {x}, shape(x));
}

Value Graph::sum(const std::vector<Value>& xs, std::vector<float> coefficients) {
  require(!xs.empty() && xs.size() == coefficients.size(), "a sum needs a coefficient per input");
  if (xs.size() == 1 && coefficients[0] == 1) return xs[0];
  const Tensor first = tensor(xs[0]);
  std::vector<Value> terms(xs.size());
  std::ranges::transform(xs, terms.begin(), [&](Value x) { return reshape(x, first.shape); });
  return emit(op::Sum{std::move(coefficients)}, terms, {first})[0];
}

Value Graph::max(Value a, Value b) {
  return emit_one(op::Max{}, {a, reshape(b, shape(a))}, shape(a));
}

Value Graph::reshape(Value x, Shape out) {
  if (shape(x) == out) return x;
  require(shape(x).size() == out.size(),
          fmt::format("cannot reshape {} to {}", to_string(shape(x)), to_string(out)));
  std::vector<int32_t> sources(out.size());
  std::iota(sources.begin(), sources.end(), 0);
  return gather(x, sources, out);
}

Value Graph::flatten(Value x) { return reshape(x, Shape{static_cast<int>(shape(x).size())}); }

Value Graph::gather(Value x, const std::vector<int32_t>& sources, Shape out) {
  require(std::ssize(sources) == out.size() && std::ranges::max(sources) < shape(x).size(),
          "a gather needs one source within its input for each element of its output");
  return emit_one(op::Gather{make_gather_table(sources, shape(x), out)}, {x}, out);
}

Value Graph::concat(const std::vector<Value>& xs, Shape out) {
  int64_t total = 0;
  for (const Value x : xs) total += shape(x).size();
  require(total == out.size(), fmt::format("{} elements do not make {}", total, to_string(out)));

  const auto is_plane = [&](Value x) {
    return shape(x).height == out.height && shape(x).width == out.width;
  };
  const bool planes = std::ranges::all_of(xs, is_plane);
  std::vector<Value> parts;
  for (const Value given : xs) {
    require(tensor(given).rows == program_.batch_size, "only values with a row per example join");
    const Value real = nn::Array(*this, given);
    const Value x = planes ? real : flatten(real);
    // Joining the pieces of an earlier concatenation moves the same bytes, and then the backward
    // pass sums each piece's gradient once, instead of handing it down through every stage.
    const Op* source = producer(x);
    if (source != nullptr && source->is<op::Concat>() && !custom_gradients_.contains(x.id)) {
      parts.insert(parts.end(), source->inputs.begin(), source->inputs.end());
    } else {
      parts.push_back(x);
    }
  }
  return reshape(emit_one(op::Concat{}, parts, planes ? out : Shape{static_cast<int>(total)}), out);
}

void Graph::cost(const op::Cost& cost, Value x, Value targets) {
  using Kind = op::Cost::Kind;
  require(std::ssize(program_.costs) < kMaxCosts,
          fmt::format("a network may have at most {} costs", kMaxCosts));
  op::Cost lowered = cost;
  if (cost.kind == Kind::softmax_log || cost.kind == Kind::softmax_cross) {
    const Op* source = producer(x);
    if (source != nullptr && source->is<op::Softmax>()) {
      x = source->inputs[0];
    } else {
      require(cost.kind == Kind::softmax_log && cost.smoothing == 0,
              "its probabilities must come from a softmax layer");
      lowered.kind = Kind::log;
    }
  }
  if (lowered.kind == Kind::log) x = flatten(x);

  const bool compares = cost.kind == Kind::softmax_cross || cost.kind == Kind::binary_cross ||
                        cost.kind == Kind::sigmoid_cross || cost.kind == Kind::squared_error ||
                        cost.kind == Kind::huber;
  require(targets || !compares, "this cost needs targets");
  std::vector<Value> inputs{x};
  if (targets) inputs.push_back(compares ? reshape(targets, shape(x)) : flatten(targets));
  if (cost.weighted) inputs.push_back(target({nn::kSampleWeight}, {}, Tensor::Element::wide));

  Tensor scores = per_example(Shape{sizeof(Score) / sizeof(float)});
  scores.element = Tensor::Element::wide;
  program_.costs.push_back({layer_, lowered, emit(lowered, inputs, {scores})[0]});
}

std::vector<Value> Graph::custom(op::Custom kernels, std::vector<Value> inputs,
                                 const std::vector<Tensor>& outputs) {
  require(kernels.cpu != nullptr && !outputs.empty(),
          "a custom op needs a CPU kernel and an output");
  return emit(std::move(kernels), std::move(inputs), outputs);
}

void Graph::set_gradient(Value y, std::vector<Value> inputs, GradientRule rule) {
  require(producer(y) != nullptr && std::ranges::count(inputs, y) == 0,
          "a layer with its own backward pass must return a value that it computed");
  custom_gradients_[y.id] = {std::move(inputs), std::move(rule)};
}

void Graph::add_gradient(Param param, Value gradient) {
  require(tensor(gradient).size() == like(param).size(),
          fmt::format("a gradient of {} elements does not fit a parameter of {}",
                      tensor(gradient).size(), like(param).size()));
  gradient_terms_.push_back({param, gradient});
}

Value Graph::sum_to(Value terms, Param param) {
  const Tensor total = like(param);
  require(shape(terms).size() % total.size() == 0,
          fmt::format("cannot sum {} to {} values", to_string(shape(terms)), total.size()));
  return emit(op::BiasGrad{}, {terms}, {total})[0];
}

void Graph::observe(Param state, Value observed) {
  require(like(state).element == Tensor::Element::wide &&
              tensor(observed).element == Tensor::Element::wide,
          "only untrained state is observed, through a tensor that is like() it");
  if (training()) add_gradient(state, observed);
}

void Graph::keep(Value x) { program_.outputs.push_back(x); }

std::vector<Value> Graph::emit(op::Any kind, std::vector<Value> inputs,
                               const std::vector<Tensor>& outputs) {
  require(std::ranges::count(inputs, Value{}) == 0, "an op was given an empty Value");
  Op op{.kind = std::move(kind), .inputs = std::move(inputs), .layer = layer_};
  for (const Tensor& output : outputs) {
    op.outputs.push_back(
        add_tensor({.rows = output.rows, .shape = output.shape, .element = output.element}));
  }
  program_.ops.push_back(std::move(op));
  return program_.ops.back().outputs;
}

Program Graph::finish(const Passes& passes) && {
  if (passes.pool_first) pool_first(program_, pinned_tensors());
  if (training()) Backward(*this).append();
  drop_dead_ops(program_);
  return std::move(program_);
}

Value Graph::add_tensor(const Tensor& tensor) {
  program_.tensors.push_back(tensor);
  return {static_cast<int>(program_.tensors.size()) - 1};
}

Value Graph::emit_one(op::Any kind, std::vector<Value> inputs, Shape out) {
  return emit(std::move(kind), std::move(inputs), {per_example(out)})[0];
}

const Op* Graph::producer(Value x) const {
  const auto found = std::ranges::find_if(
      program_.ops, [x](const Op& op) { return std::ranges::count(op.outputs, x) > 0; });
  return found == program_.ops.end() ? nullptr : &*found;
}

void Graph::require(bool holds, const std::string& problem) const {
  if (!holds) throw Error(fmt::format("layer \"{}\": {}", layer_, problem));
}

std::vector<bool> Graph::pinned_tensors() const {
  std::vector<bool> pinned(program_.tensors.size());
  std::set<std::string> layers;
  for (const auto& [y, gradient] : custom_gradients_) {
    layers.insert(producer({y})->layer);
    for (const Value x : gradient.inputs) pinned[x.id] = true;
  }
  for (const Op& op : program_.ops) {
    if (!layers.contains(op.layer)) continue;
    for (const Value y : op.outputs) pinned[y.id] = true;
  }
  return pinned;
}

}  // namespace fastnet
