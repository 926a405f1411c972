#include "fastnet/data/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

namespace fastnet::data {
namespace {

// The outputs of one axis that lie within the scaled image.
struct Span {
  int first = 0;
  int count = 0;
};

Span visible(const AxisCut& extent, int size) {
  const int first = std::clamp(-extent.offset, 0, size);
  return {first, std::clamp(extent.scaled - extent.offset, first, size) - first};
}

// Output i is the sum over t < taps of weights[i * taps + t] * source[starts[i] + t].
struct Filter {
  int taps = 0;
  std::vector<int> starts;
  std::vector<float> weights;
};

Filter triangle_filter(const AxisCut& extent, Span span) {
  const double step = static_cast<double>(extent.length) / extent.scaled;
  const double radius = std::max(step, 1.0);
  Filter filter{.taps = std::min(static_cast<int>(std::ceil(2 * radius)), extent.length)};
  filter.starts.resize(span.count);
  filter.weights.resize(static_cast<size_t>(span.count) * filter.taps);
  for (int i = 0; i < span.count; ++i) {
    const double centre = (span.first + i + extent.offset + 0.5) * step - 0.5;
    const int start = std::clamp(static_cast<int>(std::floor(centre - radius)) + 1, 0,
                                 extent.length - filter.taps);
    float* weights = &filter.weights[static_cast<size_t>(i) * filter.taps];
    float sum = 0;
    for (int t = 0; t < filter.taps; ++t) {
      weights[t] = static_cast<float>(std::max(0.0, radius - std::abs(start + t - centre)));
      sum += weights[t];
    }
    for (int t = 0; t < filter.taps; ++t) weights[t] /= sum;
    filter.starts[i] = extent.begin + start;
  }
  return filter;
}

void convert_row(const uint8_t* from, int from_channels, uint8_t* to, int to_channels,
                 size_t pixels) {
  if (from_channels == to_channels) {
    std::memcpy(to, from, pixels * to_channels);
  } else if (from_channels == 1) {
    for (size_t i = 0; i < pixels; ++i) std::fill_n(to + i * to_channels, to_channels, from[i]);
  } else {
    for (size_t i = 0; i < pixels; ++i) to[i] = luma_of(from + 3 * i);
  }
}

void mix_rows(const uint8_t* first, int64_t stride, const float* weights, int taps,
              float* __restrict out, size_t count) {
  std::fill_n(out, count, 0.5F);  // so that truncating the final sum rounds it
  for (int t = 0; t < taps; ++t, first += stride) {
    const float weight = weights[t];
    for (size_t i = 0; i < count; ++i) out[i] += weight * static_cast<float>(first[i]);
  }
}

// Sums kLanes channels at once, in one vector. Lanes past the last channel hold the next
// pixel's values, which that pixel then overwrites; both rows have room for them.
constexpr int kLanes = 4;

void mix_columns(const float* row, const Filter& filter, int channels, float* __restrict out) {
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));
  const float* weights = filter.weights.data();
  for (const int start : filter.starts) {
    for (int c = 0; c < channels; c += kLanes) {
      const float* from = row + static_cast<size_t>(start - filter.starts[0]) * channels + c;
      Lanes sum{};
      for (int t = 0; t < filter.taps; ++t, from += channels) {
        Lanes values;
        std::memcpy(&values, from, sizeof(values));
        sum += weights[t] * values;
      }
      std::memcpy(out + c, &sum, sizeof(sum));
    }
    weights += filter.taps;
    out += channels;
  }
}

void scale(ImageView source, const Filter& rows, const Filter& columns, Shape shape, uint8_t* out) {
  const int channels = source.shape.channels;
  const int left = columns.starts.front();
  const size_t read = static_cast<size_t>(columns.starts.back() + columns.taps - left) * channels;
  std::vector<float> tall(read + kLanes);
  std::vector<uint8_t> rounded(columns.starts.size() * channels);
  std::vector<float> mixed(rounded.size() + kLanes);
  for (size_t y = 0; y < rows.starts.size(); ++y) {
    mix_rows(source.pixels + source.shape.index(0, rows.starts[y], left),
             source.shape.index(0, 1, 0), &rows.weights[y * rows.taps], rows.taps, tall.data(),
             read);
    mix_columns(tall.data(), columns, channels, mixed.data());
    std::copy_n(mixed.begin(), rounded.size(), rounded.begin());
    convert_row(rounded.data(), channels, out + shape.index(0, static_cast<int>(y), 0),
                shape.channels, columns.starts.size());
  }
}

// The part of the scaled image that an axis of reflected outputs shows, and each one's place in it.
struct Reflection {
  AxisCut shown;
  int count = 0;
  std::vector<int> places;

  Reflection(const AxisCut& extent, int size) : shown(extent), places(size) {
    for (int i = 0; i < size; ++i) places[i] = reflected_position(extent.offset + i, extent.scaled);
    const auto [low, high] = std::ranges::minmax(places);
    shown.offset = low;
    count = high - low + 1;
    for (int& place : places) place -= low;
  }
};

void resample_reflected(ImageView source, const Cut& cut, Shape shape, uint8_t* out) {
  const Reflection rows(cut.rows, shape.height);
  const Reflection columns(cut.columns, shape.width);
  Image shown;
  shown.resize({shape.channels, rows.count, columns.count});
  resample(source, {rows.shown, columns.shown}, shown.shape, shown.pixels.data());
  for (const int row : rows.places) {
    for (const int column : columns.places) {
      out = std::copy_n(&shown.pixels[shown.shape.index(0, row, column)], shape.channels, out);
    }
  }
}

}  // namespace

bool can_convert(int from_channels, int to_channels) {
  return from_channels == to_channels || from_channels == 1 ||
         (from_channels == 3 && to_channels == 1);
}

void resample(ImageView source, const Cut& cut, Shape shape, uint8_t* out) {
  const Span rows = visible(cut.rows, shape.height);
  const Span columns = visible(cut.columns, shape.width);
  if (rows.count < shape.height || columns.count < shape.width) {
    if (cut.reflect) return resample_reflected(source, cut, shape, out);
    std::fill_n(out, shape.size(), 0);
  }
  if (rows.count == 0 || columns.count == 0) return;
  out += shape.index(0, rows.first, columns.first);

  if (cut.rows.length != cut.rows.scaled || cut.columns.length != cut.columns.scaled) {
    scale(source, triangle_filter(cut.rows, rows), triangle_filter(cut.columns, columns), shape,
          out);
    return;
  }
  const int top = cut.rows.begin + cut.rows.offset + rows.first;
  const int left = cut.columns.begin + cut.columns.offset + columns.first;
  for (int y = 0; y < rows.count; ++y) {
    convert_row(source.pixels + source.shape.index(0, top + y, left), source.shape.channels,
                out + shape.index(0, y, 0), shape.channels, columns.count);
  }
}

}  // namespace fastnet::data
