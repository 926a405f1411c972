// Each op first sums over the whole batch. What is left treats each example alone, so it can start
// a chain of stages. norm_fusion.h says what else they may take on.

#include <algorithm>
#include <cmath>
#include <span>

#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"
#include "fastnet/cpu/vector_math.h"

namespace fastnet::cpu {
namespace {

struct NoActivation {
  static float value(float z) { return z; }
  static float gradient(float /*z*/, float dy) { return dy; }
};

struct Clamp {
  float low = 0;
  float high = 0;

  float value(float z) const { return std::min(std::max(z, low), high); }
  float gradient(float z, float dy) const {
    const float above = z > low ? dy : 0;
    return z < high ? above : 0;
  }
};

struct Hardswish {
  static float value(float z) { return Activation{Activation::Kind::hardswish}.value(z); }
  static float gradient(float z, float dy) {
    return Activation{Activation::Kind::hardswish}.gradient(z, dy);
  }
};

struct Silu {
  static float value(float z) { return z / (1 + expf(-z)); }
  static float gradient(float z, float dy) {
    const float gate = 1 / (1 + expf(-z));
    return dy * gate * (1 + z * (1 - gate));
  }
};

template <class Make>
Stage with_activation(const std::optional<Activation>& f, Make make) {
  if (!f) return make(NoActivation{});
  if (f->kind == Activation::Kind::hardswish) return make(Hardswish{});
  if (f->kind == Activation::Kind::silu) return make(Silu{});
  return make(Clamp{f->a, f->b});
}

// Some of x's channels, from `first` on, for a run of pixels.
struct Columns {
  int64_t first = 0;
  int64_t count = 0;
  const float* x = nullptr;
  const float* earlier_dx = nullptr;
  float* dx = nullptr;
};

std::vector<Columns> columns_of(const NormPlan& plan, const Site& site) {
  std::vector<Columns> all;
  int64_t first = 0;
  for (const NormPlan::Piece& piece : plan.pieces) {
    all.push_back({first, site.in_shape(piece.x).channels, site.input(piece.x)});
    first += all.back().count;
  }
  return all;
}

// The same columns, within one example.
std::vector<Columns> in_row(std::vector<Columns> all, const NormPlan& plan, const Row& row) {
  for (size_t i = 0; i < all.size(); ++i) {
    const NormPlan::Piece& piece = plan.pieces[i];
    all[i].x = row.in(piece.x);
    all[i].earlier_dx = piece.earlier_dx ? row.in(*piece.earlier_dx) : nullptr;
    all[i].dx = row.out(piece.dx);
  }
  return all;
}

// Calls body(columns, own, whole) for each piece of each pixel. The piece starts at element `own`
// of its own tensors, and at element `whole` of one with all the channels.
template <class Body>
void for_each_piece_of(const std::vector<Columns>& all, int64_t begin, int64_t end, Body body) {
  const int64_t channels = all.back().first + all.back().count;
  vectorised([=, pieces = std::span(all)](auto /*lanes*/) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      for (const Columns columns : pieces) {
        body(columns, pixel * columns.count, pixel * channels + columns.first);
      }
    }
  });
}

// The processor cannot follow as many streams as there may be pieces, so it is told what is next.
template <class Body>
void for_each_channel(const Columns& piece, int64_t own, Body body) {
  const int64_t ahead = own + 4 * piece.count;
  for_each_block<kLanes>(piece.count, [=](auto width, int64_t first) {
    __builtin_prefetch(piece.x + ahead + first);
    if (piece.earlier_dx != nullptr) __builtin_prefetch(piece.earlier_dx + ahead + first);
    for_each_lane(width, [=](int64_t i) { body(first + i); });
  });
}

// Sums a and a * x, where a = term(x, element, channel).
template <class Term>
Moments moments_of(const std::vector<Columns>& all, int64_t pixels, Term term) {
  const int64_t channels = all.back().first + all.back().count;
  const int64_t pitch = 2 * channels + kLanes;  // keeps the threads off one another's cache lines
  std::vector<double> parts(thread_count() * pitch);
  parallel_for(pixels, [&](Share share) {
    double* sums = parts.data() + share.part * pitch;
    for_each_piece_of(all, share.begin, share.end, [=](Columns piece, int64_t own, int64_t whole) {
      for_each_channel(piece, own, [=](int64_t i) {
        const float x = piece.x[own + i];
        const double a = term(x, whole + i, piece.first + i);
        sums[piece.first + i] += a;
        sums[channels + piece.first + i] += a * x;
      });
    });
  });
  Moments total{std::vector<double>(channels), std::vector<double>(channels)};
  for (int64_t start = 0; start < std::ssize(parts); start += pitch) {
    for (int64_t c = 0; c < channels; ++c) {
      total.plain[c] += parts[start + c];
      total.product[c] += parts[start + channels + c];
    }
  }
  return total;
}

void store_statistics(const NormPlan& plan, const std::vector<Columns>& all, int64_t pixels,
                      float* mean, float* variance, float* unbiased) {
  const double n = std::max(static_cast<double>(pixels), 1.0);
  for (size_t i = 0; i < all.size(); ++i) {
    Moments& moments = *plan.pieces[i].moments;
    if (!plan.pieces[i].has_moments) {
      moments = moments_of({{0, all[i].count, all[i].x}}, pixels,
                           [](float x, int64_t /*element*/, int64_t /*channel*/) { return x; });
    }
    for (int64_t c = 0; c < all[i].count; ++c) {
      const double average = moments.plain[c] / n;
      const double squares = std::max(moments.product[c] - n * average * average, 0.0);
      *mean++ = static_cast<float>(average);
      *variance++ = static_cast<float>(squares / n);
      *unbiased++ = static_cast<float>(squares / std::max(n - 1, 1.0));
    }
  }
}

// z = (x - mean) * scale + beta
struct Standardiser {
  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* beta = nullptr;

  float operator()(float x, int64_t c) const { return (x - mean[c]) * scale[c] + beta[c]; }
};

void store_scales(const float* gamma, const float* variance, float epsilon, int64_t channels,
                  float* scales) {
  vector_loop(channels,
              [=](int64_t c) { scales[c] = gamma[c] / std::sqrt(variance[c] + epsilon); });
}

template <class Function>
Stage norm_stage(float epsilon, const NormPlan& plan, Function f, const Site& site) {
  const Shape shape = site.out_shape();
  const std::vector<Columns> all = columns_of(plan, site);
  const bool training = site.op.outputs.size() > 1;
  float* mean = training ? site.output(1) : site.input(3);
  float* variance = training ? site.output(2) : site.input(4);
  float* unbiased = training ? site.output(3) : nullptr;
  const auto scales = site.workspace.take(shape.channels);

  const auto prepare = [=, gamma = site.input(1), &batch = site.context.batch.info] {
    if (training) {
      store_statistics(plan, all, batch.count * shape.positions(), mean, variance, unbiased);
    }
    store_scales(gamma, variance, epsilon, shape.channels, scales.data());
  };
  const auto apply = [=, beta = site.input(2)](const Row& row) {
    const Standardiser z{mean, scales.data(), beta};
    for_each_piece_of(in_row(all, plan, row), 0, shape.positions(),
                      [z, f, y = row.out()](Columns piece, int64_t own, int64_t whole) {
                        for_each_channel(piece, own, [=](int64_t i) {
                          y[whole + i] = f.value(z(piece.x[own + i], piece.first + i));
                        });
                      });
  };
  return {.run = apply, .before = prepare};
}

// dx = scale * g - level - slope * (x - mean), where g is dy taken back through the activation.
template <class Function>
void store_dx(const std::vector<Columns>& all, int64_t pixels, const float* dy, Standardiser z,
              Function f, const float* level, const float* slope) {
  for_each_piece_of(all, 0, pixels, [=](Columns piece, int64_t own, int64_t whole) {
    const auto dx = [=](int64_t i) {
      const int64_t c = piece.first + i;
      const float x = piece.x[own + i];
      return z.scale[c] * f.gradient(z(x, c), dy[whole + i]) - level[c] -
             slope[c] * (x - z.mean[c]);
    };
    if (piece.earlier_dx == nullptr) {
      for_each_channel(piece, own, [=](int64_t i) { piece.dx[own + i] = dx(i); });
    } else {
      for_each_channel(piece, own,
                       [=](int64_t i) { piece.dx[own + i] = piece.earlier_dx[own + i] + dx(i); });
    }
  });
}

template <class Function>
Stage norm_grad_stage(float epsilon, const NormPlan& plan, Function f, const Site& site) {
  const std::vector<Columns> all = columns_of(plan, site);
  const int64_t channels = all.back().first + all.back().count;
  const int64_t positions = site.out_shape().positions();
  const float* beta = site.input(3);
  const float* mean = site.input(4);
  const auto numbers = site.workspace.take(channels, 3);  // scale, level and slope
  const BatchInfo& batch = site.context.batch.info;

  const auto prepare = [=, &batch, dy = site.input(0), gamma = site.input(2),
                        variance = site.input(5), dgamma = site.output(1), dbeta = site.output(2)] {
    store_scales(gamma, variance, epsilon, channels, numbers.data(0));
    const Standardiser z{mean, numbers.data(0), beta};
    const Moments moments =
        moments_of(all, batch.count * positions, [z, f, dy](float x, int64_t element, int64_t c) {
          return f.gradient(z(x, c), dy[element]);
        });
    const auto n = static_cast<float>(std::max<int64_t>(batch.count * positions, 1));
    for (int64_t c = 0; c < channels; ++c) {
      const float inverse = 1 / std::sqrt(variance[c] + epsilon);
      dbeta[c] = static_cast<float>(moments.plain[c]);
      dgamma[c] = static_cast<float>(moments.product[c] - mean[c] * moments.plain[c]) * inverse;
      numbers.data(1)[c] = z.scale[c] * dbeta[c] / n;
      numbers.data(2)[c] = z.scale[c] * dgamma[c] * inverse / n;
    }
  };
  const auto apply = [=, &batch](const Row& row) {
    const std::vector<Columns> pieces = in_row(all, plan, row);
    if (row.index < batch.count) {
      return store_dx(pieces, positions, row.in(0), {mean, numbers.data(0), beta}, f,
                      numbers.data(1), numbers.data(2));
    }
    for (const Columns& piece : pieces) std::fill_n(piece.dx, positions * piece.count, 0.0F);
  };
  return {.run = apply, .before = prepare};
}

}  // namespace

Stage make_stage(const op::BatchNorm& norm, const Site& site) {
  const NormPlan plan = site.context.norms.of(site.op);
  return with_activation(plan.activation,
                         [&](auto f) { return norm_stage(norm.epsilon, plan, f, site); });
}

Stage make_stage(const op::BatchNormGrad& grad, const Site& site) {
  const NormPlan plan = site.context.norms.of(site.op);
  return with_activation(plan.activation,
                         [&](auto f) { return norm_grad_stage(grad.epsilon, plan, f, site); });
}

}  // namespace fastnet::cpu
