#include "fastnet/graph/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace fastnet::nn {
namespace {

using Dims = std::vector<int64_t>;

Dims sizes_of(Shape shape) { return {shape.height, shape.width, shape.channels}; }

Dims dense_strides(const Dims& sizes) {
  Dims strides(sizes.size(), 1);
  for (size_t d = sizes.size() - 1; d > 0; --d) strides[d - 1] = strides[d] * sizes[d];
  return strides;
}

op::View box(const Graph& g, Shape start, Shape size, Shape whole) {
  for (const auto axis : {&Shape::channels, &Shape::height, &Shape::width}) {
    g.require(
        start.*axis >= 0 && size.*axis > 0 && int64_t{start.*axis} + size.*axis <= whole.*axis,
        fmt::format("a box of {} at {} does not lie within {}", to_string(size), to_string(start),
                    to_string(whole)));
  }
  return {whole.index(start.channels, start.height, start.width), dense_strides(sizes_of(whole))};
}

// Whether the view stays within `size` elements, and each stride steps over the smaller ones.
bool is_nested(const op::View& view, const Dims& sizes, int64_t size) {
  std::vector<std::pair<int64_t, int64_t>> dims;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] < 1 || view.strides[d] < 0) return false;
    if (sizes[d] > 1 && view.strides[d] > 0) dims.emplace_back(view.strides[d], sizes[d]);
  }
  std::ranges::sort(dims);
  int64_t last = 0;
  for (const auto& [stride, count] : dims) {
    if (stride <= last) return false;
    last += stride * (count - 1);
  }
  return view.offset >= 0 && view.offset + last < size;
}

// Drops the dimensions of length 1, and joins neighbours that both views take in one stride.
op::Copy simplified(const op::Copy& copy) {
  op::Copy result{{}, {copy.from.offset}, {copy.to.offset}};
  for (size_t d = 0; d < copy.sizes.size(); ++d) {
    int64_t size = copy.sizes[d];
    if (size == 1) continue;
    if (!result.sizes.empty() && result.from.strides.back() == copy.from.strides[d] * size &&
        result.to.strides.back() == copy.to.strides[d] * size) {
      size *= result.sizes.back();
      for (Dims* dims : {&result.sizes, &result.from.strides, &result.to.strides}) dims->pop_back();
    }
    result.sizes.push_back(size);
    result.from.strides.push_back(copy.from.strides[d]);
    result.to.strides.push_back(copy.to.strides[d]);
  }
  return result.sizes.empty() ? op::Copy{{1}, {copy.from.offset, {1}}, {copy.to.offset, {1}}}
                              : result;
}

// Fills the result in order.
Array read(const Array& x, const Dims& sizes, op::View from, Shape out) {
  return strided_copy(x, {sizes, std::move(from), {0, dense_strides(sizes)}}, out);
}

}  // namespace

Array strided_copy(const Array& x, op::Copy copy, Shape out) {
  Graph& g = x.graph();
  g.require(copy.from.strides.size() == copy.sizes.size() &&
                copy.to.strides.size() == copy.sizes.size() &&
                is_nested(copy.from, copy.sizes, x.shape().size()) &&
                is_nested(copy.to, copy.sizes, out.size()),
            "each view of a strided copy needs a stride per dimension, must stay within its "
            "tensor, and must not overlap itself");
  copy = simplified(copy);
  const op::View whole{0, {1}};
  if (out == x.shape() && copy.from == whole && copy.to == whole && copy.sizes[0] == out.size()) {
    return x;
  }
  const Value source = x.store();
  return {g,
          g.emit(std::move(copy), {source}, {{x.extents()[0], out, g.tensor(source).element}})[0]};
}

Array view(const Array& x, Shape out) {
  x.graph().require(x.shape().size() == out.size(),
                    fmt::format("cannot view {} as {}", to_string(x.shape()), to_string(out)));
  return read(x, {out.size()}, {0, {1}}, out);
}

Array slice(const Array& x, Shape start, Shape size) {
  return read(x, sizes_of(size), box(x.graph(), start, size, x.shape()), size);
}

Array pad(const Array& x, Shape start, Shape out) {
  const Dims sizes = sizes_of(x.shape());
  const op::View from{0, dense_strides(sizes)};
  const op::View to = box(x.graph(), start, x.shape(), out);
  return strided_copy(x, {sizes, from, to}, out);
}

Array transpose(const Array& x, Axes a, Axes b) {
  const auto dimension = [&](Axes axis) {
    x.graph().require(axis == Axes::height || axis == Axes::width || axis == Axes::channels,
                      "transpose() swaps two of height, width and channels");
    return std::countr_zero(static_cast<unsigned>(axis)) - 1;
  };
  Dims sizes = sizes_of(x.shape());
  Dims strides = dense_strides(sizes);
  for (Dims* dims : {&sizes, &strides}) std::swap((*dims)[dimension(a)], (*dims)[dimension(b)]);
  return read(x, sizes, {0, strides}, op::shape_of({1, sizes[0], sizes[1], sizes[2]}));
}

Array upsample_nearest(const Array& x, int down, int across) {
  const auto [channels, height, width] = x.shape();
  x.graph().require(down > 0 && across > 0, "upsampling needs positive factors");
  return read(x, {height, down, width, across, channels},
              {0, {int64_t{width} * channels, 0, channels, 0, 1}},
              {channels, height * down, width * across});
}

Array channel_shuffle(const Array& x, int groups) {
  const int channels = x.shape().channels;
  x.graph().require(groups > 0 && channels % groups == 0,
                    fmt::format("{} groups do not divide {} channels", groups, channels));
  return read(x, {x.shape().positions(), channels / groups, groups},
              {0, {channels, 1, channels / groups}}, x.shape());
}

}  // namespace fastnet::nn
