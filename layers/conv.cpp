// conv and local: y[k,i,j] = b[k] + sum of w[k,d,u,v] * x[g*D + d, i*S - P + u, j*S - P + v],
// added up over the inputs. `local` has its own filters and biases at each position.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include <numeric>

#include "layers/geometry.h"
#include "layers/weights.h"

namespace fastnet::layers {
namespace {

// What is done with one input.
struct Branch {
  Shape image;
  op::Conv conv;
  Padding padding;
  int filters = 0;  // of each group
  int depth = 0;    // the channels that a filter reads
  bool sparse = false;
  uint64_t wiring_seed = 0;
};

std::vector<Branch> read_branches(Options& options, const Shapes& in, bool local) {
  const bool original = options.is(Dialect::fastnet);
  const Shapes images = read_images(options, in);
  const auto filters = options.require_each<int>(original ? "numFilter" : "filters", kPositive);
  const auto sizes = read_pairs(options, "filterSize", std::nullopt, kWindowSide);
  const auto strides = read_pairs(options, "stride", 1, kWindowSide);
  const auto dilations = read_pairs(options, "dilation", 1, kWindowSide);
  const auto groups = original ? std::vector{1} : options.get_each("groups", 1, kPositive);
  std::vector<Window> windows(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    windows[i] = {.size = sizes[i], .stride = strides[i], .dilation = dilations[i]};
  }
  const std::vector<Padding> paddings = read_padding(options, images, windows);
  std::vector<Branch> branches;
  for (size_t i = 0; i < in.size(); ++i) {
    windows[i].padding = paddings[i].before;
    branches.push_back({.image = images[i],
                        .conv = {windows[i], groups[i], local},
                        .padding = paddings[i],
                        .filters = filters[i],
                        .depth = std::max(1, images[i].channels / groups[i]),
                        .wiring_seed = mix(i, options.context().name)});
  }
  return branches;
}

void check_sparse(Options& options, const Branch& branch) {
  const int channels = branch.image.channels;
  const int64_t picked = int64_t{branch.conv.groups} * branch.depth;
  if (options.is(Dialect::cuda_convnet2)) {
    options.reject("randSparse", "cuda-convnet2 ignored randSparse; remove it or set it to false");
  } else if (branch.conv.groups == 1) {
    options.misfit("randSparse", "randSparse needs groups above 1");
  } else if (channels % branch.depth != 0 || picked % channels != 0) {
    options.misfit("filterChannels",
                   fmt::format("filterChannels ({}) must divide channels ({}), which must divide "
                               "groups times filterChannels ({})",
                               branch.depth, channels, picked));
  }
  options.checked_shape(picked, branch.image.height, branch.image.width);
}

void read_wiring(Options& options, std::vector<Branch>& branches) {
  const std::vector<bool> sparse = options.get_each("randSparse", false);
  const std::vector<int> depths = options.get_each("filterChannels", 0, {0, kMaxExampleElements});
  for (size_t i = 0; i < branches.size(); ++i) {
    Branch& branch = branches[i];
    branch.sparse = sparse[i];
    if (branch.sparse) {
      if (depths[i] > 0) branch.depth = depths[i];
      check_sparse(options, branch);
    } else if (branch.image.channels % branch.conv.groups != 0) {
      options.misfit("groups", fmt::format("groups ({}) must divide channels ({})",
                                           branch.conv.groups, branch.image.channels));
    } else if (depths[i] > 0 && depths[i] != branch.depth) {
      options.warn("filterChannels", "filterChannels has no effect without randSparse");
    }
  }
}

void check_num_color(Options& options, int channels) {
  const int declared = options.tunable().get("numColor", channels, kPositive);
  if (declared == channels) return;
  options.warn("numColor", fmt::format("numColor is {}, but the input has {} channels, which is "
                                       "the number used",
                                       declared, channels));
}

Shape output_shape(Options& options, const Branch& branch, int forced_side) {
  const Rounding rounding = read_rounding(options);
  const Padding& padding = branch.padding;
  const auto side = [&](int length, int Extent::*axis) -> int64_t {
    const int reach = span(branch.conv.window, axis);
    const int stride = branch.conv.window.stride.*axis;
    const int64_t covered = int64_t{forced_side - 1} * stride - padding.before.*axis + reach;
    if (forced_side > 0 && covered < length) {
      options.misfit("modulesX", fmt::format("with modulesX={} the filters cover {} of {} pixels",
                                             forced_side, covered, length));
    }
    if (forced_side > 0) return forced_side;
    const int64_t count = window_count(length + padding.before.*axis + padding.after.*axis, reach,
                                       stride, padding.same ? Rounding::down : rounding);
    if (count < 1) {
      options.misfit("filterSize", fmt::format("filters of {} are too large for its input of {}",
                                               reach, to_string(branch.image)));
    }
    return count;
  };
  const int64_t height = side(branch.image.height, &Extent::height);
  return options.checked_shape(int64_t{branch.filters} * branch.conv.groups, height,
                               side(branch.image.width, &Extent::width));
}

Shape common_output_shape(Options& options, const std::vector<Branch>& branches) {
  const int forced_side =
      options.is(Dialect::fastnet) ? 0 : options.get("modulesX", 0, kWindowOffset);
  const Shape first = output_shape(options, branches[0], forced_side);
  for (const Branch& branch : branches) {
    const Shape out = output_shape(options, branch, forced_side);
    if (out == first) continue;
    options.misfit("inputs", fmt::format("its inputs give {} and {}, which cannot be added",
                                         to_string(first), to_string(out)));
  }
  return first;
}

ParamInfo describe_matrix(const Branch& branch, Shape out) {
  const auto [height, width] = branch.conv.window.size;
  ParamInfo matrix{.dims = {out.channels, branch.depth, height, width},
                   .rows = branch.conv.local ? out.size() : out.channels,
                   .row = {branch.depth, height, width}};
  if (branch.conv.local) matrix.dims.insert(matrix.dims.begin(), {out.height, out.width});
  return matrix;
}

// Lays out the channels that each group reads: random permutations, end to end. They are keyed by
// the layer's name alone, so every rank and every later run makes the same choice.
Value pick_channels(Graph& g, Value x, const Branch& branch) {
  const Shape in = branch.image;
  const Shape out{branch.conv.groups * branch.depth, in.height, in.width};
  Random random(branch.wiring_seed);
  std::vector<int> order(in.channels);
  std::iota(order.begin(), order.end(), 0);
  std::vector<int32_t> sources(out.size());
  for (auto plane = sources.begin(); plane != sources.end();) {
    for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random.below(i)]);
    for (const int channel : order) {
      std::iota(plane, plane + in.positions(), static_cast<int32_t>(channel * in.positions()));
      plane += in.positions();
    }
  }
  return g.gather(x, sources, out);
}

template <bool kLocal>
class Convolution {
 public:
  Convolution(Options& options, Params& params, const Shapes& in)
      : branches_(read_branches(options, in, kLocal)) {
    const bool original = options.is(Dialect::fastnet);
    if (original) {
      check_num_color(options, in[0].channels);
    } else {
      read_wiring(options, branches_);
    }
    // Speed hints for the old kernels.
    options.tunable().get_each("partialSum", 0, {.min = 0});
    options.tunable().get_each("sumWidth", 0, {.min = 0});
    out_ = common_output_shape(options, branches_);

    const bool shared_biases = !kLocal && (original || options.get("sharedBiases", true));
    WeightsRequest request{
        .kind = kLocal ? WeightsRequest::Kind::local : WeightsRequest::Kind::conv,
        .bias = shared_biases ? Shape{out_.channels} : out_};
    for (const Branch& branch : branches_)
      request.matrices.push_back(describe_matrix(branch, out_));
    weights_ = add_weights(options, params, std::move(request));
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, const Values& xs) const {
    Values terms;
    for (size_t i = 0; i < xs.size(); ++i) {
      const Branch& branch = branches_[i];
      Value x = g.reshape(xs[i], branch.image);
      if (branch.sparse) x = pick_channels(g, x, branch);
      terms.push_back(g.conv(x, weights_.matrices[i], branch.conv, out_));
    }
    return weights_.total(g, terms);
  }

 private:
  std::vector<Branch> branches_;
  Shape out_;
  Weights weights_;
};

FASTNET_REGISTER_LAYER("conv", Convolution<false>);
FASTNET_REGISTER_LAYER("local", Convolution<true>);

}  // namespace
}  // namespace fastnet::layers
