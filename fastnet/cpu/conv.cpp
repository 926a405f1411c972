// Convolutions by oneDNN. It reads and writes our NHWC tensors as they are, but wants the weights
// in a blocked layout of its own, which each pass converts them to or from.

#include <algorithm>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/onednn.h"

namespace fastnet::cpu {
namespace {

using dnnl::memory;
using Pass = Product::Pass;

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

// How far the last window reaches beyond the bottom and right edges; negative if it stops short.
Extent overhang(const Window& window, Shape in, Shape out) {
  const auto along = [&](int Extent::*axis, int inputs, int outputs) {
    return (outputs - 1) * window.stride.*axis + (window.size.*axis - 1) * window.dilation.*axis +
           1 - window.padding.*axis - inputs;
  };
  return {along(&Extent::height, in.height, out.height),
          along(&Extent::width, in.width, out.width)};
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
  using Tag = memory::format_tag;
  constexpr auto kFloat = memory::data_type::f32;
  const int64_t batch = context.program[product.x].rows;
  const Shape in = context.shape(product.x);
  const Shape out = context.shape(product.y);
  const int groups = product.conv.groups;
  const auto& [size, stride, padding, dilation] = product.conv.window;
  const Extent beyond = overhang(product.conv.window, in, out);
  memory::dims filters{out.channels / groups, in.channels / groups, size.height, size.width};
  if (groups > 1) filters.insert(filters.begin(), groups);
  return {{{batch, in.channels, in.height, in.width}, kFloat, Tag::nhwc},
          {{batch, out.channels, out.height, out.width}, kFloat, Tag::nhwc},
          {filters, kFloat, groups > 1 ? Tag::gohwi : Tag::ohwi},
          {filters, kFloat, Tag::any},
          {stride.height, stride.width},
          {dilation.height - 1, dilation.width - 1},
          {padding.height, padding.width},
          {std::max(beyond.height, 0), std::max(beyond.width, 0)}};
}

// What oneDNN has chosen for one pass.
struct Implementation {
  dnnl::primitive primitive;
  memory::desc w;
  memory::desc scratchpad;
};

Implementation implement(const Problem& p, Pass pass) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that a step allocates nothing
  const auto forward = describe<dnnl::convolution_forward>(
      engine(), attributes, dnnl::prop_kind::forward_training, kDirect, p.x, p.any_w, p.y, p.stride,
      p.gaps, p.padding_before, p.padding_after);
  if (pass == Pass::forward) {
    return {dnnl::convolution_forward(forward), forward.weights_desc(), forward.scratchpad_desc()};
  }
  const auto backward = [&]<class Primitive>(Primitive /*type*/) {
    return describe_backward<Primitive>(engine(), attributes, forward, kDirect, p.x, p.any_w, p.y,
                                        p.stride, p.gaps, p.padding_before, p.padding_after);
  };
  if (pass == Pass::input_grad) {
    const auto d = backward(dnnl::convolution_backward_data{});
    return {dnnl::convolution_backward_data(d), d.weights_desc(), d.scratchpad_desc()};
  }
  const auto d = backward(dnnl::convolution_backward_weights{});
  return {dnnl::convolution_backward_weights(d), d.diff_weights_desc(), d.scratchpad_desc()};
}

}  // namespace

bool suits_onednn(const Product& product, const Program& program) {
  // It cannot leave out a window that would fit.
  const Window& window = product.conv.window;
  const Extent beyond = overhang(window, program[product.x].shape, program[product.y].shape);
  return !product.conv.local && beyond.height > -window.stride.height &&
         beyond.width > -window.stride.width;
}

Job make_conv_job(const Product& product, Context& context) {
  const Pass pass = product.pass;
  const bool writes_w = pass == Pass::weight_grad;
  const Problem problem = problem_of(product, context);
  const Implementation chosen = implement(problem, pass);

  WorkspacePlan workspace(context);
  const auto blocked_space = workspace.take(chosen.w.get_size() / sizeof(float));
  const auto scratch_space = workspace.take(ceil_div(chosen.scratchpad.get_size(), sizeof(float)));
  const memory x(problem.x, engine(), context.floats(product.x));
  const memory y(problem.y, engine(), context.floats(product.y));
  memory w(problem.w, engine(), context.floats(product.w));
  memory blocked(chosen.w, engine(), nullptr);
  const memory scratch(chosen.scratchpad, engine(), nullptr);

  const dnnl::reorder reorder = writes_w ? dnnl::reorder(blocked, w) : dnnl::reorder(w, blocked);
  const std::unordered_map<int, memory> arguments{
      {pass == Pass::input_grad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, x},
      {writes_w ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, blocked},
      {pass == Pass::forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, y},
      {DNNL_ARG_SCRATCHPAD, scratch}};
  return [=, stream = dnnl::stream(engine())]() mutable {
    blocked.set_data_handle(blocked_space.data());
    scratch.set_data_handle(scratch_space.data());
    if (!writes_w) reorder.execute(stream, w, blocked);
    chosen.primitive.execute(stream, arguments);
    if (writes_w) reorder.execute(stream, blocked, w);
    stream.wait();
  };
}

}  // namespace fastnet::cpu
