// slice, split and shuffle pick or reorder elements.

#include <fastnet/layer.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "layers/geometry.h"

namespace fastnet::layers {
namespace {

// x[start:end:step] along one axis.
class Slice {
 public:
  Slice(Options& options, Params& /*params*/, Shape in) : out_(in) {
    constexpr std::array kAxes{&Shape::channels, &Shape::height, &Shape::width};
    const auto axis = kAxes[options.choice("axis", {"channels", "height", "width"}, 0)];
    const int length = in.*axis;
    const auto position = [&](const char* key, int fallback) {
      const int given = options.get(key, fallback);
      return std::clamp(given < 0 ? given + length : given, 0, length);
    };
    start_.*axis = position("start", 0);
    const int end = position("end", length);
    step_.*axis = std::min(options.get("step", 1, kPositive), length);
    if (end <= start_.*axis) {
      options.misfit("start",
                     fmt::format("start and end leave nothing of its input of {}", to_string(in)));
    } else {
      out_.*axis = ceil_div(end - start_.*axis, step_.*axis);
    }
  }

  Shape shape() const { return out_; }

  Value forward(Graph& g, Value x) const {
    const auto view_of = [](Shape shape, Shape start, Shape step) {
      return op::View{
          shape.index(start.channels, start.height, start.width),
          {shape.index(0, step.height, 0), shape.index(0, 0, step.width), step.channels}};
    };
    return nn::strided_copy({g, x},
                            {{out_.height, out_.width, out_.channels},
                             view_of(g.shape(x), start_, step_),
                             view_of(out_, {0, 0, 0}, {1, 1, 1})},
                            out_);
  }

 private:
  Shape start_{0, 0, 0};
  Shape step_{1, 1, 1};
  Shape out_;
};

// One result of torch.chunk() over the channels. The last may be the smallest.
class Split {
 public:
  Split(Options& options, Params& /*params*/, Shape in) : out_(in) {
    const int parts = options.get("parts", 2, kPositive);
    const int part = options.require<int>("part", {0, parts - 1.0});
    const int size = ceil_div(in.channels, parts);
    start_ = part * size;
    if (start_ >= in.channels) {
      options.misfit("part", fmt::format("{} channels in parts of {} leave none for part {}",
                                         in.channels, size, part));
    } else {
      out_.channels = std::min(size, in.channels - start_);
    }
  }

  Shape shape() const { return out_; }
  Value forward(Graph& g, Value x) const { return nn::slice({g, x}, {start_, 0, 0}, out_); }

 private:
  int start_ = 0;
  Shape out_;
};

class Shuffle {
 public:
  Shuffle(Options& options, Params& /*params*/, Shape in) : groups_(read_groups(options, in)) {}

  Value forward(Graph& g, Value x) const { return nn::channel_shuffle({g, x}, groups_); }

 private:
  int groups_;
};

FASTNET_REGISTER_LAYER("slice", Slice);
FASTNET_REGISTER_LAYER("split", Split);
FASTNET_REGISTER_LAYER("shuffle", Shuffle);

}  // namespace
}  // namespace fastnet::layers
