#pragma once

// Graph::map and Graph::map_grad, which apply a functor to every element.
//
//   template <class T> struct Fn {
//     float slope;  // any settings, filled from the numbers that map() is given
//     FASTNET_HOST_DEVICE T forward(T x) const;
//     FASTNET_HOST_DEVICE T backward(T x, T dy) const;
//   };
//   g.map<Fn>(x, 0.1F);
//
// With a parameter, which has one value, one per channel or one per element:
//
//     FASTNET_HOST_DEVICE T forward(T x, T param) const;
//     FASTNET_HOST_DEVICE Grad<T> backward(T x, T param, T dy) const;
//   g.map<Fn>(x, param, settings...);

#include <tuple>

#include "fastnet/core/error.h"
#include "fastnet/graph/graph.h"
#include "fastnet/net/devices.h"
#include "fastnet/net/view.h"

namespace fastnet {

// One element's share of the gradients.
template <class T>
struct Grad {
  T input;
  T param;
};

namespace detail {

template <class Fn, class T, bool kHasParam>
struct ForwardElement {
  Fn fn;
  Examples examples;
  View<const T> x, param;
  View<T> y;

  FASTNET_HOST_DEVICE void operator()(int64_t i) const {
    if (i >= examples.count() * x.shape.size()) {
      y[i] = Real<T>{0};  // the function may not be finite on padding
    } else if constexpr (kHasParam) {
      y[i] = fn.forward(x[i], param[static_cast<int>(i) % static_cast<int>(param.size())]);
    } else {
      y[i] = fn.forward(x[i]);
    }
  }
};

template <class Fn, class T, bool kHasParam>
struct BackwardElement {
  Fn fn;
  View<const T> x, param, dy;
  View<T> dx, terms;

  // A zero dy gives zero even where the slope is not finite, as it may be on padding.
  FASTNET_HOST_DEVICE void operator()(int64_t i) const {
    const Real<T> upstream = dy[i];
    if constexpr (kHasParam) {
      const Real<T> value = param[static_cast<int>(i) % static_cast<int>(param.size())];
      const auto grad = upstream == 0 ? Grad<Real<T>>{} : fn.backward(x[i], value, upstream);
      dx[i] = grad.input;
      terms[i] = grad.param;
    } else {
      dx[i] = upstream == 0 ? Real<T>{0} : fn.backward(x[i], upstream);
    }
  }
};

// The op's inputs are x, the parameter if there is one, and dy in the backward pass.
template <template <class> class Fn, bool kHasParam, bool kBackward, class... Settings>
struct MapJob {
  static constexpr bool kRunsOnGpu = true;

  std::tuple<Settings...> settings;

  template <class T, class Device>
  void run(const KernelArgs& args, Device device) const {
    using Typed = Fn<Real<T>>;
    const auto fn = std::apply([](auto... values) { return Typed{values...}; }, settings);
    const auto x = view_of<const T>(args.inputs[0]);
    const auto param = view_of<const T>(args.inputs[kHasParam ? 1 : 0]);
    const auto out = view_of<T>(args.outputs[0]);
    if constexpr (kBackward) {
      const auto dy = view_of<const T>(args.inputs.back());
      const auto terms = view_of<T>(args.outputs.back());
      device.map(x.size(), BackwardElement<Typed, T, kHasParam>{fn, x, param, dy, out, terms});
    } else {
      const Examples examples{args.batch, args.samples};
      device.map(x.size(), ForwardElement<Typed, T, kHasParam>{fn, examples, x, param, out});
    }
  }
};

template <template <class> class Fn>
struct Elementwise {
  template <class... Settings>
  static Value forward(Graph& g, Value x, Settings... settings) {
    const MapJob<Fn, false, false, Settings...> job{{settings...}};
    return g.custom(custom_op("map", job), {x}, {g.tensor(x)})[0];
  }

  template <class... Settings>
  static Value forward(Graph& g, Value x, Param param, Settings... settings) {
    const int64_t size = g.like(param).size();
    if (size != 1 && size != g.shape(x).channels && size != g.shape(x).size()) {
      throw Error("map() needs a parameter with one value, one per channel or one per element");
    }
    const MapJob<Fn, true, false, Settings...> job{{settings...}};
    return g.custom(custom_op("map", job), {x, g.param(param)}, {g.tensor(x)})[0];
  }

  template <class... Settings>
  static Value backward(Graph& g, Value x, Value dy, Settings... settings) {
    const MapJob<Fn, false, true, Settings...> job{{settings...}};
    return g.custom(custom_op("map_grad", job), {x, dy}, {g.tensor(x)})[0];
  }

  template <class... Settings>
  static Value backward(Graph& g, Value x, Param param, Value dy, Settings... settings) {
    const MapJob<Fn, true, true, Settings...> job{{settings...}};
    const Tensor like = g.tensor(x);
    const auto out = g.custom(custom_op("map_grad", job), {x, g.param(param), dy}, {like, like});
    g.add_gradient(param, g.sum_to(out[1], param));
    return out[0];
  }

  // These put dy in its place, after the parameter.
  template <class... Settings>
  static Value backward_from(Value dy, Graph& g, Value x, Settings... settings) {
    return backward(g, x, dy, settings...);
  }
  template <class... Settings>
  static Value backward_from(Value dy, Graph& g, Value x, Param param, Settings... settings) {
    return backward(g, x, param, dy, settings...);
  }
};

}  // namespace detail

// map(x, [param,] settings...). If the functor has a backward(), that is the gradient.
template <template <class> class Fn, class... Extra>
Value Graph::map(Value x, Extra... extra) {
  const Value y = detail::Elementwise<Fn>::forward(*this, x, extra...);
  if constexpr (requires { &Fn<float>::backward; }) {
    set_gradient(y, {x}, [x, extra...](Graph& g, Value dy) {
      return std::vector{detail::Elementwise<Fn>::backward_from(dy, g, x, extra...)};
    });
  }
  return y;
}

// map_grad(x, [param,] dy, settings...) gives dx, and adds to the parameter's gradient.
template <template <class> class Fn, class... Extra>
Value Graph::map_grad(Value x, Extra... extra) {
  return detail::Elementwise<Fn>::backward(*this, x, extra...);
}

}  // namespace fastnet
