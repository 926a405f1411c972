#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fastnet/ref/kernels.h"

namespace fastnet::ref {
namespace {

using op::Expr;
using Place = op::Extents;

// The element of x that is broadcast to a place.
double& at(const View& x, Place place) {
  const op::Extents extents = op::extents_of({x.rows, x.shape});
  int64_t index = 0;
  for (size_t axis = 0; axis < place.size(); ++axis) {
    index = index * extents[axis] + (extents[axis] == 1 ? 0 : place[axis]);
  }
  return x[index];
}

// Calls visit(place, the expression's value there) for every place of `domain`.
template <class Visit>
void for_each_value(const Expr& expr, const op::Extents& domain, const Call& call, Visit visit) {
  std::vector<std::pair<Expr, std::vector<size_t>>> nodes;
  expr.fold<size_t>([&](const Expr& node, const std::vector<size_t>& args) {
    nodes.emplace_back(node, args);
    return nodes.size() - 1;
  });
  std::vector<double> values(nodes.size());
  for_each_element(
      {.rows = domain[0], .shape = op::shape_of(domain)}, [&](int64_t n, int c, int h, int w) {
        const Place place{n, h, w, c};
        for (size_t i = 0; i < nodes.size(); ++i) {
          const auto& [node, args] = nodes[i];
          std::array<double, 3> given{};
          std::ranges::transform(args, given.begin(), [&](size_t arg) { return values[arg]; });
          switch (node.fn()) {
            case Expr::Fn::constant: values[i] = node.number(); break;
            case Expr::Fn::input: values[i] = at(call.in[node.index()], place); break;
            case Expr::Fn::coordinate: values[i] = static_cast<double>(place[node.index()]); break;
            case Expr::Fn::batch_count: values[i] = call.count(); break;
            default: values[i] = evaluate(node.fn(), given);
          }
        }
        visit(place, values.back());
      });
}

}  // namespace

void compute(const op::Elementwise& op, const Call& call) {
  const View& y = call.out[0];
  for_each_value(op.expr, op::extents_of({y.rows, y.shape}), call,
                 [&](Place place, double value) { at(y, place) = value; });
}

void compute(const op::Reduce& op, const Call& call) {
  const View& y = call.out[0];
  const bool sums = op.kind == op::Reduce::Kind::sum;
  std::ranges::fill(y.values, sums ? 0 : -std::numeric_limits<double>::infinity());
  for_each_value(op.expr, op.domain, call, [&](Place place, double value) {
    double& total = at(y, place);
    if (sums) total += value;
    if (!sums && (value > total || std::isnan(value))) total = value;
  });
}

void compute(const op::Matmul& op, const Call& call) {
  const View& a = call.in[0];
  const View& b = call.in[1];
  const bool turns_a = op.form == op::Matmul::Form::transpose_a;
  const bool turns_b = op.form == op::Matmul::Form::transpose_b;
  for_each_element(call.out[0], [&](int64_t n, int j, int h, int i) {
    for (int k = 0; k < (turns_a ? a.shape.width : a.shape.channels); ++k) {
      call.out[0].at(n, j, h, i) += (turns_a ? a.at(n, i, h, k) : a.at(n, k, h, i)) *
                                    (turns_b ? b.at(n, k, h, j) : b.at(n, j, h, k));
    }
  });
}

void compute(const op::Copy& op, const Call& call) {
  int64_t count = 1;
  for (const int64_t size : op.sizes) count *= size;
  for (int64_t i = 0; i < count; ++i) {
    int64_t from = op.from.offset;
    int64_t to = op.to.offset;
    int64_t rest = i;
    for (size_t d = 0; d < op.sizes.size(); ++d) {
      from += rest % op.sizes[d] * op.from.strides[d];
      to += rest % op.sizes[d] * op.to.strides[d];
      rest /= op.sizes[d];
    }
    for (int64_t n = 0; n < call.out[0].rows; ++n)
      call.out[0].row(n)[to] += call.in[0].row(n)[from];
  }
}

void compute(const op::Concat& /*op*/, const Call& call) {
  int first = 0;
  for (const View& x : call.in) {
    for_each_element(x, [&](int64_t n, int c, int h, int w) {
      call.out[0].at(n, first + c, h, w) = x.at(n, c, h, w);
    });
    first += x.shape.channels;
  }
}

}  // namespace fastnet::ref
