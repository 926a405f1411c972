#include "fastnet/onnx/windows.h"

#include <algorithm>

namespace fastnet::onnx {
namespace {

Ints both(Extent extent) { return {extent.height, extent.width}; }

// Where element (channel, row, column) is once an example is flattened, channel first.
int64_t flat_index(Shape shape, int channel, int row, int column) {
  return (int64_t{channel} * shape.height + row) * shape.width + column;
}

// ONNX rounds sizes down and knows no negative padding. So x is cut to what the windows cover, and
// whatever else they cover becomes padding.
Name slide(Net& net, const std::string& type, std::vector<Name> inputs, Shape in, const Window& w,
           Shape out, Attributes attributes) {
  const auto end = [](int count, int size, int stride, int padding, int dilation) {
    return int64_t{count - 1} * stride - padding + int64_t{size - 1} * dilation + 1;
  };
  const int64_t bottom =
      end(out.height, w.size.height, w.stride.height, w.padding.height, w.dilation.height);
  const int64_t right =
      end(out.width, w.size.width, w.stride.width, w.padding.width, w.dilation.width);
  if (w.padding.height < 0 || w.padding.width < 0 || bottom + w.stride.height <= in.height ||
      right + w.stride.width <= in.width) {
    const Ints corner{std::max(0, -w.padding.height), std::max(0, -w.padding.width)};
    inputs[0] = net.add("Slice",
                        {inputs[0], net.ints(corner), net.ints({bottom, right}), net.ints({2, 3})});
  }
  attributes["kernel_shape"] = both(w.size);
  attributes["strides"] = both(w.stride);
  attributes["pads"] =
      Ints{std::max(0, w.padding.height), std::max(0, w.padding.width),
           std::max<int64_t>(0, bottom - in.height), std::max<int64_t>(0, right - in.width)};
  return net.add(type, std::move(inputs), std::move(attributes));
}

// The flattened elements of x that `sources` names. The index one past the last stands for a zero.
Name pick(Net& net, const Name& x, Ints sources) {
  const Name padded = net.add("Pad", {net.add("Flatten", {x}), net.ints({0, 0, 0, 1})});
  return net.add("Gather", {padded, net.ints(std::move(sources))}, {{"axis", 1}});
}

// For each output position, the elements under its window: every channel's taps in turn.
Ints patches(Shape in, const Window& w, Shape out) {
  Ints sources;
  const Shape patch{in.channels, w.size.height, w.size.width};
  for (int position = 0; position < out.positions(); ++position) {
    for (int tap = 0; tap < patch.size(); ++tap) {
      const int row = position / out.width * w.stride.height - w.padding.height +
                      tap / patch.width % patch.height * w.dilation.height;
      const int column = position % out.width * w.stride.width - w.padding.width +
                         tap % patch.width * w.dilation.width;
      const bool inside = row >= 0 && row < in.height && column >= 0 && column < in.width;
      const auto channel = static_cast<int>(tap / patch.positions());
      sources.push_back(inside ? flat_index(in, channel, row, column) : in.size());
    }
  }
  return sources;
}

// A small matrix product for each position and group.
Name local(Net& net, const Name& x, Shape in, const op::Conv& conv, std::vector<float> filters,
           Shape out) {
  const int64_t blocks = out.positions() * conv.groups;
  const int64_t length = std::ssize(filters) / out.size();
  const Name columns = net.add(
      "Reshape", {pick(net, x, patches(in, conv.window, out)), net.ints({0, blocks, length, 1})});
  const Name products = net.add(
      "MatMul",
      {net.floats({blocks, out.channels / conv.groups, length}, std::move(filters)), columns});
  const Name channel_last =
      net.add("Reshape", {products, net.ints({0, out.height, out.width, out.channels})});
  return net.add("Transpose", {channel_last}, {{"perm", Ints{0, 3, 1, 2}}});
}

// Sums over windows of channels, as a 1x1 convolution with ones and zeros.
Name sum_channels(Net& net, const Name& x, int channels, const op::Lrn& norm) {
  std::vector<float> members(static_cast<size_t>(channels) * channels);
  for (int c = 0; c < channels; ++c) {
    const int first =
        norm.kind == op::Lrn::Kind::channels ? c - norm.size / 2 : c / norm.size * norm.size;
    for (int k = std::max(first, 0); k < std::min(first + norm.size, channels); ++k) {
      members[static_cast<size_t>(c) * channels + k] = 1;
    }
  }
  return net.add("Conv", {x, net.floats({channels, channels, 1, 1}, std::move(members))});
}

}  // namespace

Name convolve(Net& net, const Name& x, Shape in, const op::Conv& conv, std::vector<float> filters,
              Shape out) {
  if (conv.local) return local(net, x, in, conv, std::move(filters), out);
  const auto [height, width] = conv.window.size;
  const Name w =
      net.floats({out.channels, in.channels / conv.groups, height, width}, std::move(filters));
  return slide(net, "Conv", {x, w}, in, conv.window, out,
               {{"group", conv.groups}, {"dilations", both(conv.window.dilation)}});
}

Name convolve_transposed(Net& net, const Name& x, Shape in, const op::Conv& conv,
                         std::vector<float> filters, Shape out) {
  const Window& w = conv.window;
  const auto extra = [&](int inputs, int outputs, int Extent::*axis) {
    return outputs + 2 * w.padding.*axis - (inputs - 1) * w.stride.*axis -
           (w.size.*axis - 1) * w.dilation.*axis - 1;
  };
  const Name weights = net.floats(
      {in.channels, out.channels / conv.groups, w.size.height, w.size.width}, std::move(filters));
  return net.add(
      "ConvTranspose", {x, weights},
      {{"group", conv.groups},
       {"kernel_shape", both(w.size)},
       {"strides", both(w.stride)},
       {"dilations", both(w.dilation)},
       {"pads", Ints{w.padding.height, w.padding.width, w.padding.height, w.padding.width}},
       {"output_padding", Ints{extra(in.height, out.height, &Extent::height),
                               extra(in.width, out.width, &Extent::width)}}});
}

Name pool(Net& net, const Name& x, Shape in, const op::Pool& pool, Shape out) {
  using Kind = op::Pool::Kind;
  const auto largest = [&](const Name& of) {
    return slide(net, "MaxPool", {of}, in, pool.window, out, {});
  };
  if (pool.kind == Kind::max) return largest(x);
  if (pool.kind == Kind::max_abs) {
    const Name above = largest(x);
    const Name below = largest(net.add("Neg", {x}));
    return net.add("Where", {net.add("Less", {above, below}), net.add("Neg", {below}), above});
  }
  Name mean = slide(net, "AveragePool", {x}, in, pool.window, out,
                    {{"count_include_pad", pool.kind == Kind::sum ? 1 : 0}});
  if (pool.kind == Kind::average) return mean;
  const auto [height, width] = pool.window.size;
  return net.add("Mul", {mean, net.number(static_cast<float>(height * width))});
}

Name normalise(Net& net, const Name& x, Shape in, const op::Lrn& norm) {
  using Kind = op::Lrn::Kind;
  if (norm.kind == Kind::channels && norm.size % 2 == 1 && norm.scale > 0 && norm.power > 0) {
    return net.add("LRN", {x},
                   {{"size", norm.size},
                    {"alpha", norm.scale * static_cast<float>(norm.size)},
                    {"beta", norm.power},
                    {"bias", norm.offset}});
  }
  const Window window{.size = {norm.size, norm.size}, .padding = {norm.size / 2, norm.size / 2}};
  Name base = x;
  if (norm.kind == Kind::contrast) {
    base = net.add("Sub", {x, pool(net, x, in, {op::Pool::Kind::average, window}, in)});
  }
  const Name squares = net.add("Mul", {base, base});
  const Name sum = norm.kind == Kind::spatial || norm.kind == Kind::contrast
                       ? pool(net, squares, in, {op::Pool::Kind::sum, window}, in)
                       : sum_channels(net, squares, in.channels, norm);
  const Name divisor =
      net.add("Add", {net.add("Mul", {sum, net.number(norm.scale)}), net.number(norm.offset)});
  return net.add("Mul", {x, net.add("Pow", {divisor, net.number(-norm.power)})});
}

// A forward pass's table has at most one source for each element.
Name gather(Net& net, const Name& x, Shape in, const op::GatherTable& table, Shape out) {
  const auto channel_first = [](Shape shape, int64_t i) {
    return i % shape.channels * shape.positions() + i / shape.channels;
  };
  Ints sources(out.size(), in.size());
  bool moves = in.size() != out.size();
  for (int64_t i = 0; i < out.size(); ++i) {
    const int64_t to = channel_first(out, i);
    if (table.starts[i] < table.starts[i + 1])
      sources[to] = channel_first(in, table.sources[table.starts[i]]);
    moves = moves || sources[to] != to;
  }
  return net.reshape(moves ? pick(net, x, std::move(sources)) : x, out);
}

}  // namespace fastnet::onnx
