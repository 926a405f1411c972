#pragma once

// The operations that every back end runs. Each comment gives `inputs -> outputs`; dy is the
// loss's gradient with respect to y. An op overwrites its outputs, which never alias its inputs.
// Sizes that an op does not hold come from the shapes of its tensors.

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "fastnet/graph/activation.h"
#include "fastnet/graph/expr.h"
#include "fastnet/graph/kernel.h"
#include "fastnet/graph/window.h"

namespace fastnet::op {

// The general ops, of which graph/array.h and graph/views.h build any new layer.

// A tensor's lengths in memory order: rows, height, width and channels.
using Extents = std::array<int64_t, 4>;

// x0, x1, ... -> y = expr(x0, x1, ...). An input is broadcast along its axes of length 1.
struct Elementwise {
  Expr expr;
};

// x0, x1, ... -> y. Evaluates expr over `domain`, and combines it along the axes where y has
// length 1: either the channels, or any of the other three.
struct Reduce {
  enum class Kind { sum, max };
  Kind kind = Kind::sum;
  Expr expr;
  Extents domain{};
};

// a, b -> y. Each tensor is rows x height matrices of width x channels.
struct Matmul {
  enum class Form { plain, transpose_a, transpose_b };
  Form form = Form::plain;
};

// Index (i, j, ...) is element offset + i * strides[0] + j * strides[1] + ... of an example.
// A stride is 0, or steps over all that the smaller strides reach.
struct View {
  int64_t offset = 0;
  std::vector<int64_t> strides;

  bool operator==(const View&) const = default;
};
// x -> y. Starts from zeros, and adds x[from] to y[to] for each index below `sizes`.
// With its views swapped it is its own gradient.
struct Copy {
  std::vector<int64_t> sizes;
  View from;
  View to;

  bool operator==(const Copy&) const = default;
};

// x0, x1, ... -> y, which has the channels of each in turn
struct Concat {};

// The ops that a back end may have kernels of its own for.

// -> x. Crops, mirrors and normalises the batch's pixels. Padding rows are zero.
struct Image {};

// -> t. Each label as a one-hot vector, or else as one number.
struct Label {
  bool one_hot = false;
};

// -> t. The batch's target tensor of this name, as (value - mean) / std. Padding rows are zero.
// fill_target() says what stands in for one that the batch lacks.
struct Target {
  std::string name;
  std::vector<float> mean;  // one for each element of a row; both may be empty
  std::vector<float> std;
};

// x, w -> y. x is zero outside the image. w has a row per filter, of shape
// (channels / groups) x size; a `local` one has them for each output position in turn.
struct Conv {
  Window window;
  int groups = 1;
  bool local = false;
};
// dy, w -> dx
struct ConvDgrad {
  Conv conv;
};
// x, dy -> dw
struct ConvWgrad {
  Conv conv;
};

// x, w -> y. w has a row per output, of x's shape.
struct Dense {};
// dy, w -> dx
struct DenseDgrad {};
// x, dy -> dw
struct DenseWgrad {};

// x, b -> y. Element i of x gets b[i % size of b]: one bias per channel, or one per element.
struct Bias {};
// dy -> db
struct BiasGrad {};

// x -> y = max(x, floor)
struct Relu {
  float floor = 0;
};
// dy, y -> dx, which is dy where y > floor and 0 elsewhere
struct ReluGrad {
  float floor = 0;
};

// x -> y
struct Activate {
  Activation function;
};
// dy, x -> dx
struct ActivateGrad {
  Activation function;
};

// x -> y = x * scale where dropout_keeps(), and 0 elsewhere. It is its own gradient.
struct Dropout {
  float keep = 1;
  float scale = 1;
  uint64_t salt = 0;  // tells one layer's mask from another's
};

// x -> y, or x -> y, choice for the kinds that choose when training. Windows are cut to the image.
// A choice is row * size.width + column within the uncut window; the first of equals wins.
struct Pool {
  enum class Kind { max, max_abs, average, sum };
  Kind kind = Kind::max;
  Window window;

  bool chooses() const { return kind == Kind::max || kind == Kind::max_abs; }
};
// dy -> dx, or dy, choice -> dx
struct PoolGrad {
  Pool pool;
};

// x -> y = x * (offset + scale * sum of squares over a window)^-power.
// The window starts size / 2 before the element and is cut at the edges.
struct Lrn {
  enum class Kind {
    channels,        // `size` channels of one pixel
    channel_blocks,  // the same, starting at the multiple of `size` at or below the channel
    spatial,         // size x size pixels of one channel
    contrast,        // as spatial, with each pixel less the mean of its own cut window
  };
  Kind kind = Kind::channels;
  int size = 1;
  float scale = 0;  // already divided by the window's size
  float power = 0;
  float offset = 1;
};
// dy, x -> dx
struct LrnGrad {
  Lrn norm;
};

// y = gamma * (x - mean) / sqrt(variance + epsilon) + beta, with one of each for every channel.
// Testing:  x, gamma, beta, mean, variance -> y
// Training: x, gamma, beta -> y, mean, variance, unbiased_variance
// The statistics are wide, and are over the n values that a channel has in the batch's real rows.
// The unbiased variance is n / max(n - 1, 1) times the other. All three are 0 if n is.
struct BatchNorm {
  float epsilon = 1e-5F;
};
// dy, x, gamma, beta, mean, variance -> dx, dgamma, dbeta. dx is zero for padding rows.
// beta lets a back end recompute which elements a following ReLU let through.
struct BatchNormGrad {
  float epsilon = 1e-5F;
};

// x -> y, over all of an example's elements
struct Softmax {};
// dy, y -> dx
struct SoftmaxGrad {};

// x0, x1, ... -> y = sum of coefficients[i] * xi
struct Sum {
  std::vector<float> coefficients;
};

// x0, x1 -> y, the larger of each pair
struct Max {};
// dy, x0, x1 -> dx0, dx1. x0 wins a tie.
struct MaxGrad {};

// Element e of an example's output is the sum of its input's elements sources[starts[e]] up to
// sources[starts[e + 1] - 1]. The transpose of such a table is another, and is its gradient.
struct GatherTable {
  std::vector<int32_t> starts;
  std::vector<int32_t> sources;
};
// x -> y. Picks elements in any order.
struct Gather {
  std::shared_ptr<const GatherTable> table;
};

// x[, t][, w] -> scores: a Score for each example, zero for padding rows. t and w may be wide.
// An example is a top-k error if k or more other classes score at least as high as its own,
// or if its own score is NaN. Probabilities are raised to kLeastProbability before ln and 1/p.
struct Cost {
  enum class Kind {
    softmax_log,    // -ln softmax(x)[label]
    log,            // -ln x[label]
    softmax_cross,  // -sum t ln softmax(x); the class is t's first largest element
    binary_cross,   // -sum (positive_weight t ln x + (1 - t) ln(1 - x)); `errors` is the share
                    // of elements with (x > 0.5) != (t > 0.5), and the top-k errors are 0
    squares,        // sum x^2; no errors
    value,          // sum x; t, if given, holds class scores that errors are counted from
    sigmoid_cross,  // binary_cross of sigmoid(x)
    squared_error,  // the mean of (x - t)^2; no errors
    huber,          // the mean of d^2 / 2, or delta (d - delta / 2) past delta, for d = |x - t|
  };
  Kind kind = Kind::softmax_log;
  float coefficient = 1;
  int top_k = 1;
  float positive_weight = 1;
  float smoothing = 0;  // softmax_log only: this share of the target is spread over all classes
  float delta = 1;
  bool weighted = false;  // the last input has a number for each example, which multiplies its loss
};
inline constexpr float kLeastProbability = 1e-30F;
// x[, t][, w] -> dx: of coefficient * the batch's mean loss. Zero for padding rows.
struct CostGrad {
  Cost cost;
};

// Any inputs -> any outputs, by a user's own kernels.
struct Custom {
  std::string name;
  Kernel cpu;
  Kernel cuda;  // empty if the layer was built without CUDA
};

using Any =
    std::variant<Image, Label, Target, Conv, ConvDgrad, ConvWgrad, Dense, DenseDgrad, DenseWgrad,
                 Bias, BiasGrad, Relu, ReluGrad, Activate, ActivateGrad, Dropout, Pool, PoolGrad,
                 Lrn, LrnGrad, BatchNorm, BatchNormGrad, Softmax, SoftmaxGrad, Sum, Max, MaxGrad,
                 Gather, Cost, CostGrad, Custom, Elementwise, Reduce, Matmul, Copy, Concat>;

// For a visitor of Any. Its last branch names its ops too, so that a new op does not compile until
// each back end handles it.
template <class Kind, class... Kinds>
concept OneOf = (std::same_as<Kind, Kinds> || ...);

}  // namespace fastnet::op
