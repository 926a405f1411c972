#include <algorithm>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/onednn.h"

namespace fastnet::cpu {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;
using Pass = Product::Pass;

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

// A convolution in oneDNN's terms.
struct Problem {
  memory::desc x;
  memory::desc y;
  memory::desc w;      // as the flat buffer has it
  memory::desc any_w;  // in whatever layout oneDNN likes best
  memory::dims stride;
  memory::dims gaps;  // between taps
  memory::dims padding_before;
  memory::dims padding_after;
};

Problem problem_of(const Product& product, const Context& context) {
  constexpr auto kFloat = memory::data_type::f32;
  const int64_t batch = context.program[product.x].rows;
  const Shape in = context.shape(product.x);
  const Shape out = context.shape(product.y);
  const int groups = product.conv.groups;
  const auto& [size, stride, padding, dilation] = product.conv.window;
  memory::dims filters{out.channels / groups, in.channels / groups, size.height, size.width};
  if (groups > 1) filters.insert(filters.begin(), groups);
  const int reach_down = (out.height - 1) * stride.height + (size.height - 1) * dilation.height + 1;
  const int reach_right = (out.width - 1) * stride.width + (size.width - 1) * dilation.width + 1;
  return {{{batch, in.channels, in.height, in.width}, kFloat, Tag::nhwc},
          {{batch, out.channels, out.height, out.width}, kFloat, Tag::nhwc},
          {filters, kFloat, groups > 1 ? Tag::gohwi : Tag::ohwi},
          {filters, kFloat, Tag::any},
          {stride.height, stride.width},
          {dilation.height - 1, dilation.width - 1},
          {padding.height, padding.width},
          {reach_down - padding.height - in.height, reach_right - padding.width - in.width}};
}

struct Choice {
  dnnl::primitive primitive;
  memory::desc w;
  memory::desc scratchpad;
};

template <class Primitive>
Choice choice_of(const typename Primitive::primitive_desc& description, const memory::desc& w) {
  return {Primitive(description), w, description.scratchpad_desc()};
}

Choice choose(const Problem& p, Pass pass) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto forward = describe<dnnl::convolution_forward>(
      engine(), attributes, dnnl::prop_kind::forward_training, kDirect, p.x, p.any_w, p.y, p.stride,
      p.gaps, p.padding_before, p.padding_after);
  if (pass == Pass::forward)
    return choice_of<dnnl::convolution_forward>(forward, forward.weights_desc());
  const auto backward = [&]<class Primitive>(Primitive /*type*/) {
    return describe_backward<Primitive>(engine(), attributes, forward, kDirect, p.x, p.any_w, p.y,
                                        p.stride, p.gaps, p.padding_before, p.padding_after);
  };
  if (pass == Pass::input_grad) {
    const auto d = backward(dnnl::convolution_backward_data{});
    return choice_of<dnnl::convolution_backward_data>(d, d.weights_desc());
  }
  const auto d = backward(dnnl::convolution_backward_weights{});
  return choice_of<dnnl::convolution_backward_weights>(d, d.diff_weights_desc());
}

}  // namespace

Job make_conv_job(const Product& product, Context& context) {
  const Problem problem = problem_of(product, context);
  // oneDNN cannot leave out a window that would fit.
  for (const int axis : {0, 1}) {
    if (problem.padding_after[axis] <= -problem.stride[axis])
      return make_local_job(product, context);
  }
  const Pass pass = product.pass;
  const Choice choice = choose(problem, pass);
  WorkspacePlan workspace(context);
  const auto blocked_space = workspace.take(choice.w.get_size() / sizeof(float));
  const auto scratch_space = workspace.take(ceil_div(choice.scratchpad.get_size(), sizeof(float)));
  const memory x(problem.x, engine(), context.floats(product.x));
  const memory y(problem.y, engine(), context.floats(product.y));
  memory w(problem.w, engine(), context.floats(product.w));
  memory blocked(choice.w, engine(), nullptr);
  const memory scratch(choice.scratchpad, engine(), nullptr);
  const dnnl::reorder reorder =
      pass == Pass::weight_grad ? dnnl::reorder(blocked, w) : dnnl::reorder(w, blocked);
  const std::unordered_map<int, memory> arguments{
      {pass == Pass::input_grad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, x},
      {pass == Pass::weight_grad ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, blocked},
      {pass == Pass::forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, y},
      {DNNL_ARG_SCRATCHPAD, scratch}};
  return [=, stream = dnnl::stream(engine())]() mutable {
    blocked.set_data_handle(blocked_space.data());
    scratch.set_data_handle(scratch_space.data());
    if (pass != Pass::weight_grad) reorder.execute(stream, w, blocked);
    choice.primitive.execute(stream, arguments);
    if (pass == Pass::weight_grad) reorder.execute(stream, blocked, w);
    stream.wait();
  };
}

}  // namespace fastnet::cpu
