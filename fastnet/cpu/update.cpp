#include "fastnet/cpu/update.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

// A range of the flat buffer.
struct Range {
  int64_t begin = 0;
  int64_t size = 0;
};

void descend_range(const Update& update, UpdateCoefficients c, float clip, Range range) {
  const float* g = static_cast<const float*>(update.gradient) + range.begin;
  float* w = update.weights + range.begin;
  float* v = update.velocity + range.begin;
  if (update.mean_square == nullptr) {
    vector_loop(range.size,
                [=](int64_t i) { descend(c, clip * g[i] + c.decay * w[i], w[i], v[i]); });
    return;
  }
  float* mean_square = update.mean_square + range.begin;
  if (update.seen == nullptr) {
    vector_loop(range.size, [=](int64_t i) {
      descend_adam(update, c, clip * g[i] + c.decay * w[i], w[i], v[i], mean_square[i]);
    });
    return;
  }
  const float* seen = update.seen + range.begin;
  const float correction = update.mean_square_correction;
  vector_loop(range.size, [=](int64_t i) {
    const float d = clip * g[i] + c.decay * w[i];
    descend(c, penalise_gap(c, correction, d, w[i] - seen[i], v[i], mean_square[i]), w[i], v[i]);
  });
}

void merge_state(const Update& update, float rate, Range range) {
  const float* observed = static_cast<const float*>(update.gradient) + range.begin;
  float* state = update.weights + range.begin;
  for (int64_t i = 0; i < range.size; ++i) state[i] += rate * (observed[i] - state[i]);
}

void constrain(NormConstraint constraint, float* w, int64_t size) {
  using Kind = NormConstraint::Kind;
  const auto n = static_cast<float>(size);
  const float mean = constraint.kind == Kind::centred ? std::reduce(w, w + size) / n : 0;
  const float squares = std::transform_reduce(w, w + size, 0.0F, std::plus{},
                                              [=](float x) { return (x - mean) * (x - mean); });
  const float norm = std::sqrt(squares) / (constraint.kind == Kind::centred ? n : 1);

  float wanted = constraint.kind == Kind::exact ? constraint.max : std::min(norm, constraint.max);
  if (constraint.kind == Kind::centred) wanted = std::max(wanted, constraint.min);
  if (norm == 0 || wanted == norm) return;
  vector_loop(size, [=](int64_t i) { w[i] *= wanted / norm; });
}

void hand_out(const Update& update, Range range) {
  for (float* copy : {static_cast<float*>(update.working), update.seen}) {
    if (copy == nullptr || copy == update.weights) continue;
    std::copy_n(update.weights + range.begin, range.size, copy + range.begin);
  }
}

class HostUpdater final : public Updater {
 public:
  HostUpdater(int threads, ParamLayout params) : threads_(threads), params_(std::move(params)) {
    // A piece is still in the cache when it is constrained and copied.
    constexpr int64_t kPieceSize = 4096;
    for (size_t p = 0; p < params_.params().size(); ++p) {
      const ParamInfo& param = params_.params()[p];
      const int64_t size =
          is_constrained(param) ? round_up(kPieceSize, param.row.size()) : kPieceSize;
      for (int64_t i = 0; i < param.size(); i += size) {
        pieces_.push_back({p, {param.offset + i, std::min(size, param.size() - i)}});
      }
    }
    std::ranges::sort(pieces_, {}, begin_of);
  }

  void apply(const Update& update, Bucket bucket, Queue& /*queue*/) override {
    const ThreadScope scope(threads_);
    const float squared_norm =
        update.squared_norm != nullptr ? *update.squared_norm : update.known_squared_norm;
    const float clip = clip_factor(squared_norm, update.clip_norm);
    const auto first = std::ranges::lower_bound(pieces_, bucket.begin, {}, begin_of);
    const auto last = std::ranges::lower_bound(pieces_, bucket.end, {}, begin_of);
    parallel_for(last - first, [&](Share share) {
      for (const Piece& piece : std::span(first + share.begin, first + share.end)) {
        if (std::isfinite(squared_norm)) change(update, clip, piece);
        hand_out(update, piece.range);
      }
    });
  }

  void publish(const float* weights, void* working, Queue& queue) override {
    queue.copy(working, weights, params_.bytes(DType::f32));
  }

 private:
  struct Piece {
    size_t param = 0;
    Range range;  // whole rows, if the parameter is constrained
  };

  static int64_t begin_of(const Piece& piece) { return piece.range.begin; }
  static bool is_constrained(const ParamInfo& param) {
    return param.learning.constraint.kind != NormConstraint::Kind::none;
  }

  void change(const Update& update, float clip, const Piece& piece) const {
    const ParamInfo& param = params_.params()[piece.param];
    if (param.is_state) return merge_state(update, param.merge_rate, piece.range);
    if (param.frozen) return;
    descend_range(update, update.coefficients[piece.param], clip, piece.range);
    if (!is_constrained(param)) return;
    for (int64_t i = 0; i < piece.range.size; i += param.row.size()) {
      constrain(param.learning.constraint, update.weights + piece.range.begin + i,
                param.row.size());
    }
  }

  int threads_;
  ParamLayout params_;
  std::vector<Piece> pieces_;  // in memory order
};

}  // namespace

std::unique_ptr<Updater> make_updater(int threads, const ParamLayout& params) {
  return std::make_unique<HostUpdater>(threads, params);
}

}  // namespace fastnet::cpu
