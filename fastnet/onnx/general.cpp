#include "fastnet/onnx/general.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "fastnet/onnx/windows.h"

namespace fastnet::onnx {
namespace {

using Fn = op::Expr::Fn;

constexpr int64_t kFloat = 1;  // TensorProto's numbers for these types
constexpr int64_t kBool = 9;

Ints dims_of(Shape shape) { return {1, shape.channels, shape.height, shape.width}; }

// A tensor, and how far it has been broadcast.
struct Term {
  Name name;
  Ints dims{1, 1, 1, 1};
};

Name apply(Net& net, Fn fn, const std::vector<Name>& x) {
  const auto compare = [&](const char* type) {
    return net.add("Cast", {net.add(type, x)}, {{"to", kFloat}});
  };
  switch (fn) {
    case Fn::constant:
    case Fn::input:
    case Fn::coordinate:
    case Fn::batch_count: break;
    case Fn::negate: return net.add("Neg", x);
    case Fn::abs: return net.add("Abs", x);
    case Fn::floor: return net.add("Floor", x);
    case Fn::exp: return net.add("Exp", x);
    case Fn::log: return net.add("Log", x);
    case Fn::log1p: return net.add("Log", {net.add("Add", {x[0], net.number(1)})});
    case Fn::sqrt: return net.add("Sqrt", x);
    case Fn::rsqrt: return net.add("Reciprocal", {net.add("Sqrt", x)});
    case Fn::tanh: return net.add("Tanh", x);
    case Fn::sigmoid: return net.add("Sigmoid", x);
    case Fn::erf: return net.add("Erf", x);
    case Fn::add: return net.add("Add", x);
    case Fn::subtract: return net.add("Sub", x);
    case Fn::multiply: return net.add("Mul", x);
    case Fn::divide: return net.add("Div", x);
    case Fn::pow: return net.add("Pow", x);
    case Fn::less: return compare("Less");
    case Fn::less_equal: return compare("LessOrEqual");
    case Fn::equal: return compare("Equal");
    case Fn::where: return net.add("Where", {net.add("Cast", {x[0]}, {{"to", kBool}}), x[1], x[2]});
  }
  return {};
}

Term coordinates(Net& net, int axis_in_memory, Shape domain) {
  const int axis = std::array{0, 2, 3, 1}[axis_in_memory];
  Term term;
  term.dims[axis] = dims_of(domain)[axis];
  std::vector<float> values(term.dims[axis]);
  std::iota(values.begin(), values.end(), 0.0F);
  term.name = net.floats(term.dims, values);
  return term;
}

// The element that each of the output's is copied from, or -1.
Ints sources_of(const op::Copy& copy, Shape out) {
  Ints sources(out.size(), -1);
  const int64_t count =
      std::accumulate(copy.sizes.begin(), copy.sizes.end(), int64_t{1}, std::multiplies{});
  for (int64_t i = 0; i < count; ++i) {
    int64_t from = copy.from.offset;
    int64_t to = copy.to.offset;
    int64_t rest = i;
    for (size_t d = 0; d < copy.sizes.size(); rest /= copy.sizes[d++]) {
      from += rest % copy.sizes[d] * copy.from.strides[d];
      to += rest % copy.sizes[d] * copy.to.strides[d];
    }
    sources[to] = from;
  }
  return sources;
}

// Slices, padding, shuffles and upsampling treat each axis alone, so three short lists describe
// them: of the channels, rows and columns to take, where -1 takes a zero.
std::optional<std::array<Ints, 3>> picks_by_axis(const Ints& sources, Shape in, Shape out) {
  const auto place = [](Shape shape, int64_t i) {
    const int64_t pixel = i / shape.channels;
    return std::array{i % shape.channels, pixel / shape.width, pixel % shape.width};
  };
  std::array picks{Ints(out.channels, -1), Ints(out.height, -1), Ints(out.width, -1)};
  for (int64_t i = 0; i < out.size(); ++i) {
    for (size_t axis = 0; axis < picks.size() && sources[i] >= 0; ++axis) {
      picks[axis][place(out, i)[axis]] = place(in, sources[i])[axis];
    }
  }
  for (int64_t i = 0; i < out.size(); ++i) {
    const auto [c, h, w] = place(out, i);
    const bool zero = std::min({picks[0][c], picks[1][h], picks[2][w]}) < 0;
    const int64_t source = (picks[1][h] * in.width + picks[2][w]) * in.channels + picks[0][c];
    if (sources[i] != (zero ? -1 : source)) return std::nullopt;
  }
  return picks;
}

}  // namespace

std::optional<Name> evaluate(Net& net, const op::Expr& expr, const std::vector<Name>& inputs,
                             const std::vector<Shape>& shapes, Shape domain) {
  bool needs_batch = false;
  const Term y = expr.fold<Term>([&](const op::Expr& node, const std::vector<Term>& args) {
    const Fn fn = node.fn();
    needs_batch = needs_batch || fn == Fn::batch_count;
    if (fn == Fn::input) return Term{inputs[node.index()], dims_of(shapes[node.index()])};
    if (fn == Fn::coordinate) return coordinates(net, node.index(), domain);
    if (args.empty()) return Term{net.floats({1, 1, 1, 1}, {static_cast<float>(node.number())})};
    Term result;
    std::vector<Name> names;
    for (const Term& arg : args) {
      names.push_back(arg.name);
      std::ranges::transform(result.dims, arg.dims, result.dims.begin(), std::ranges::max);
    }
    result.name = apply(net, fn, names);
    return result;
  });
  if (needs_batch) return std::nullopt;
  return y.dims == dims_of(domain) ? y.name
                                   : net.add("Expand", {y.name, net.ints(dims_of(domain))});
}

Name reduce(Net& net, const Name& x, Shape in, op::Reduce::Kind kind, Shape out) {
  Ints axes;
  for (const int axis : {1, 2, 3}) {
    if (dims_of(in)[axis] != dims_of(out)[axis]) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return kind == op::Reduce::Kind::sum ? net.add("ReduceSum", {x, net.ints(axes)})
                                       : net.add("ReduceMax", {x}, {{"axes", axes}});
}

Name matmul(Net& net, const Name& a, const Name& b, op::Matmul::Form form) {
  const auto matrices = [&](const Name& x, bool transposed) {
    return net.add("Transpose", {x}, {{"perm", transposed ? Ints{0, 2, 1, 3} : Ints{0, 2, 3, 1}}});
  };
  const Name y = net.add("MatMul", {matrices(a, form == op::Matmul::Form::transpose_a),
                                    matrices(b, form == op::Matmul::Form::transpose_b)});
  return net.add("Transpose", {y}, {{"perm", Ints{0, 3, 1, 2}}});
}

std::optional<Name> strided_copy(Net& net, const Name& x, Shape in, const op::Copy& copy,
                                 Shape out) {
  if (std::ranges::count(copy.to.strides, 0) > 0) return std::nullopt;
  const Ints sources = sources_of(copy, out);
  const auto picks = picks_by_axis(sources, in, out);
  if (!picks) {
    op::GatherTable table{.starts = {0}};
    for (const int64_t source : sources) {
      if (source >= 0) table.sources.push_back(static_cast<int32_t>(source));
      table.starts.push_back(static_cast<int32_t>(table.sources.size()));
    }
    return gather(net, x, in, table, out);
  }
  Name y = x;
  for (const int64_t axis : {1, 2, 3}) {
    const Ints& wanted = (*picks)[axis - 1];
    Ints all(dims_of(in)[axis]);
    std::iota(all.begin(), all.end(), 0);
    if (wanted == all) continue;
    if (std::ranges::count(wanted, -1) > 0) {
      Ints pads(8);
      pads[4 + axis] = 1;  // a zero at the end, which is where -1 points
      y = net.add("Pad", {y, net.ints(pads)});
    }
    y = net.add("Gather", {y, net.ints(wanted)}, {{"axis", axis}});
  }
  return y;
}

}  // namespace fastnet::onnx
