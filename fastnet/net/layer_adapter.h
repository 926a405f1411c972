#pragma once

// Makes a Layer of any class with the members that <fastnet/layer.h> describes.

#include <concepts>
#include <string_view>

#include "fastnet/core/error.h"
#include "fastnet/net/registry.h"

namespace fastnet::detail {

template <class T>
concept TakesOne = std::constructible_from<T, Options&, Params&, Shape>;
template <class T>
concept TakesMany = std::constructible_from<T, Options&, Params&, const Shapes&>;

// The inputs in the form that T takes them: a single one, or all.
template <class T, class Item>
const auto& as_taken(const std::vector<Item>& items) {
  if constexpr (TakesOne<T>) {
    return items[0];
  } else {
    return items;
  }
}

template <class T>
class LayerAdapter final : public Layer {
 public:
  static_assert(TakesOne<T> || TakesMany<T>,
                "a layer needs a constructor (Options&, Params&, Shape) or, for several inputs, "
                "(Options&, Params&, const Shapes&)");

  LayerAdapter(Options& options, Params& params, const Shapes& in)
      : layer_(options, params, as_taken<T>(in)), in_(in) {}

  Shape shape() const override {
    if constexpr (requires { layer_.shape(); }) {
      return layer_.shape();
    } else if constexpr (requires { &T::shape; }) {
      return layer_.shape(as_taken<T>(in_));
    } else {
      return in_.at(0);
    }
  }

  Content content() const override {
    if constexpr (requires { &T::content; }) return layer_.content();
    return Content::features;
  }

  bool classifies() const override {
    if constexpr (requires { &T::classifies; }) return layer_.classifies();
    return reads_label();
  }

  std::optional<nn::Head> head() const override {
    if constexpr (requires { &T::head; }) return layer_.head();
    return {};
  }

  Value output(Graph& g, const Values& xs) const override {
    if constexpr (kGivesLoss) {
      throw Error("only a cost's forward() may return a Loss");
    } else if constexpr (requires { &T::backward; }) {
      return with_backward(g, xs, layer_.forward(g, as_taken<T>(xs)));
    } else {
      return layer_.forward(g, as_taken<T>(xs));
    }
  }

  Loss loss(Graph& g, const Values& xs) const override {
    if constexpr (kGivesLoss) {
      return layer_.forward(g, as_taken<T>(xs));
    } else {
      return {{.kind = op::Cost::Kind::value}, output(g, xs), classifies() ? xs.back() : Value{}};
    }
  }

  static constexpr LayerType type(const char* name) {
    LayerType type{name, 1, TakesOne<T> ? 1 : INT_MAX, reads_label(), &make};
    if constexpr (requires { T::kMinInputs; }) type.min_inputs = T::kMinInputs;
    if constexpr (requires { T::kMaxInputs; }) type.max_inputs = T::kMaxInputs;
    return type;
  }

 private:
  using Result = decltype(std::declval<const T&>().forward(std::declval<Graph&>(),
                                                           as_taken<T>(std::declval<Values>())));
  static constexpr bool kGivesLoss = std::same_as<Result, Loss>;

  static constexpr bool reads_label() {
    if constexpr (requires { T::kReadsLabel; }) return T::kReadsLabel;
    return false;
  }

  static std::unique_ptr<Layer> make(Options& options, Params& params, const Shapes& in) {
    return std::make_unique<LayerAdapter>(options, params, in);
  }

  Value with_backward(Graph& g, const Values& xs, Value y) const {
    if (!g.training()) return y;
    // The rule needs a tensor of this layer's own, even if forward() passes its input on.
    for (const Value x : xs) {
      if (x == y) y = g.emit(op::Sum{{1}}, {x}, {g.tensor(x)})[0];
    }
    g.set_gradient(y, xs, [this, xs](Graph& graph, Value dy) {
      return Values{layer_.backward(graph, as_taken<T>(xs), dy)};
    });
    return y;
  }

  T layer_;
  Shapes in_;
};

}  // namespace fastnet::detail

// Lets a .cfg say `type=name`. A cost's name starts with "cost.".
#define FASTNET_REGISTER_LAYER(name, ...) FASTNET_DETAIL_EXPAND(__COUNTER__, name, __VA_ARGS__)

#define FASTNET_DETAIL_EXPAND(...) FASTNET_DETAIL_REGISTER(__VA_ARGS__)
#define FASTNET_DETAIL_REGISTER(id, name, ...)                                                     \
  static constexpr auto kLayerType##id = ::fastnet::detail::LayerAdapter<__VA_ARGS__>::type(name); \
  [[maybe_unused]] static const bool kLayerRegistered##id = ::fastnet_register_layer(              \
      ::fastnet::kLayerApiVersion, ::fastnet::kLayerApiLayout, &kLayerType##id)
