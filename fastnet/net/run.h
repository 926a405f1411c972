#pragma once

// run() makes a tensor with a user's own kernel. A kernel is a small copyable struct with either
//
//   template <class T> void cpu(View<T> out, View<const T> in...) const;
//   template <class T> void gpu(cudaStream_t, View<T> out, View<const T> in...) const;  // optional
//
// which write every element of `out`, or with one function that gives an element on any device:
//
//   template <class T> FASTNET_HOST_DEVICE Real<T> at(Index, View<const T> in...) const;
//
// gpu() is called once, to capture the step. It may only launch kernels, on the stream it is given.

#include <tuple>
#include <utility>

#include "fastnet/net/devices.h"
#include "fastnet/net/params.h"
#include "fastnet/net/view.h"

namespace fastnet {
namespace detail {

// The element type of an argument's view. State is never rounded to bf16.
template <class T, class Argument>
using Stored = std::conditional_t<std::is_same_v<Argument, State>, Real<T>, T>;

inline Tensor describe_output(const Graph& g, Shape shape) { return g.per_example(shape); }
inline Tensor describe_output(const Graph& g, Param param) { return g.like(param); }
inline Tensor describe_output(const Graph& g, State state) { return g.like(state.param); }

inline void add_input(Graph& /*g*/, std::vector<Value>& all, Value x) { all.push_back(x); }
inline void add_input(Graph& g, std::vector<Value>& all, Param p) { all.push_back(g.param(p)); }
inline void add_input(Graph& g, std::vector<Value>& all, State s) { add_input(g, all, s.param); }
inline void add_input(Graph& /*g*/, std::vector<Value>& /*all*/, Examples /*examples*/) {}

template <class T, class Input>
auto next_view(const KernelArgs& args, size_t& next) {
  if constexpr (std::is_same_v<Input, Examples>) {
    return Examples{args.batch, args.samples};
  } else {
    return view_of<const Stored<T, Input>>(args.inputs[next++]);
  }
}

// Holds the arguments of at(), since std::tuple is not for device code.
template <class... Items>
struct Arguments {
  template <class Kernel, class... Done>
  FASTNET_HOST_DEVICE auto call(const Kernel& kernel, Done... done) const {
    return kernel.at(done...);
  }
};
template <class First, class... Rest>
struct Arguments<First, Rest...> {
  explicit Arguments(First head, Rest... tail) : first(head), rest{tail...} {}

  template <class Kernel, class... Done>
  FASTNET_HOST_DEVICE auto call(const Kernel& kernel, Done... done) const {
    return rest.call(kernel, done..., first);
  }

  First first;
  Arguments<Rest...> rest;
};

template <class Kernel, class T, class... Views>
struct OutputElement {
  Kernel kernel;
  const BatchInfo* batch;  // null unless the output has a row per example
  View<T> out;
  Arguments<Views...> arguments;

  FASTNET_HOST_DEVICE void operator()(int64_t i) const {
    const Index at = out.index(i);
    const bool padding = batch != nullptr && at.example >= batch->count;
    out[i] = padding ? Real<T>{0} : static_cast<Real<T>>(arguments.call(kernel, at));
  }
};

template <class Kernel, class... Views>
concept HasAt = requires {
  std::declval<const Kernel&>().at(Index{}, std::declval<Views>()...);
};
template <class Kernel, class... Views>
concept HasGpu = requires {
  std::declval<const Kernel&>().gpu(nullptr, std::declval<Views>()...);
};

template <class Input>
using FloatView = std::conditional_t<std::is_same_v<Input, Examples>, Examples, View<const float>>;

template <class Kernel, class Output, class... Inputs>
struct KernelJob {
  static constexpr bool kByElement = HasAt<Kernel, FloatView<Inputs>...>;
  static constexpr bool kRunsOnGpu =
      kByElement || HasGpu<Kernel, View<float>, FloatView<Inputs>...>;

  Kernel kernel;

  template <class T, class Device>
  void run(const KernelArgs& args, Device device) const {
    [[maybe_unused]] size_t next = 0;
    const std::tuple views{next_view<T, Inputs>(args, next)...};  // braces keep the order
    std::apply([&](auto... in) { launch<T>(args, device, in...); }, views);
  }

  template <class T, class Device, class... Views>
  void launch(const KernelArgs& args, [[maybe_unused]] Device device, Views... in) const {
    const auto out = view_of<Stored<T, Output>>(args.outputs[0]);
    if constexpr (kByElement) {
      const BatchInfo* const batch = std::is_same_v<Output, Shape> ? args.batch : nullptr;
      device.map(out.size(), OutputElement<Kernel, Stored<T, Output>, Views...>{
                                 kernel, batch, out, Arguments<Views...>{in...}});
    } else if constexpr (std::is_same_v<Device, OnCpu>) {
      kernel.cpu(out, in...);
    } else {
      kernel.gpu(device.stream, out, in...);
    }
  }
};

}  // namespace detail

// `output` is the Shape of one example, or a Param or State whose size the result has.
// Each input is a Value, a Param, a State or `Examples{}`.
template <class Kernel, class Output, class... Inputs>
Value run(Graph& g, const Kernel& kernel, Output output, Inputs... inputs) {
  std::vector<Value> values;
  (detail::add_input(g, values, inputs), ...);
  const detail::KernelJob<Kernel, Output, Inputs...> job{kernel};
  const std::vector<Tensor> outputs(1, detail::describe_output(g, output));
  return g.custom(detail::custom_op("kernel", job), values, outputs)[0];
}

}  // namespace fastnet
