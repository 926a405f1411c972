#include "fastnet/cpu/update.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/cpu/muon.h"
#include "fastnet/cpu/simd.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

// A range of the flat buffer.
struct Range {
  int64_t begin = 0;
  int64_t size = 0;
};

using op::Hyperparameters;

void step(const Update& update, Hyperparameters h, float clip, Range range) {
  const float* gradient = static_cast<const float*>(update.gradient) + range.begin;
  float* w = update.weights + range.begin;
  float* m = update.velocity + range.begin;
  const auto g = [=](int64_t i) { return clip * gradient[i] + h.weight_decay * w[i]; };
  if (update.seen != nullptr) {
    float* v = update.mean_square + range.begin;
    const float* seen = update.seen + range.begin;
    vector_loop(range.size, [=](int64_t i) {
      op::nesterov(h, op::gap_aware(h, g(i), w[i] - seen[i], m[i], v[i]), w[i], m[i]);
    });
  } else if (h.kind == Hyperparameters::Kind::adamw) {
    float* v = update.mean_square + range.begin;
    vector_loop(range.size, [=](int64_t i) { op::adamw(h, g(i), w[i], m[i], v[i]); });
  } else if (h.kind == Hyperparameters::Kind::nesterov) {
    vector_loop(range.size, [=](int64_t i) { op::nesterov(h, g(i), w[i], m[i]); });
  } else {
    vector_loop(range.size, [=](int64_t i) { op::sgd(h, g(i), w[i], m[i]); });
  }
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
      int64_t size = is_constrained(param) ? round_up(kPieceSize, param.row.size()) : kPieceSize;
      if (param.block_rows() > 1) size = param.block_rows() * param.row.size();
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
    const std::vector<Hyperparameters> all = op::hyperparameters_of(update);
    const auto run = [&](const Piece& piece) {
      if (std::isfinite(squared_norm)) change(update, all[piece.param], clip, piece);
      hand_out(update, piece.range);
    };
    const auto is_block = [this](const Piece& piece) {
      return params_.params()[piece.param].block_rows() > 1;
    };
    parallel_for(last - first, [&](Share share) {
      for (const Piece& piece : std::span(first + share.begin, first + share.end)) {
        if (!is_block(piece)) run(piece);
      }
    });
    // Blocks differ too much in size to be shared out, so each has all the threads for its GEMMs.
    for (const Piece& piece : std::span(first, last)) {
      if (is_block(piece)) run(piece);
    }
  }

  void publish(const float* weights, void* working, Queue& queue) override {
    queue.copy(working, weights, params_.bytes(DType::f32));
  }

  void combine(void* out, DType /*type*/, op::Term x, op::Term y, Queue& /*queue*/) override {
    const ThreadScope scope(threads_);
    if (y.data == nullptr) y = {x.data, x.type, 0};
    parallel_for(params_.size(), [&](Share share) {
      float* sum = static_cast<float*>(out) + share.begin;
      const float* a = static_cast<const float*>(x.data) + share.begin;
      const float* b = static_cast<const float*>(y.data) + share.begin;
      vector_loop(share.end - share.begin,
                  [=](int64_t i) { sum[i] = x.scale * a[i] + y.scale * b[i]; });
    });
  }

  void squared_norm(const float* x, float* out, Queue& /*queue*/) override {
    *out = static_cast<float>(std::transform_reduce(x, x + params_.trained_size(), 0.0, std::plus{},
                                                    [](double value) { return value * value; }));
  }

 private:
  struct Piece {
    size_t param = 0;
    Range range;  // whole rows, if the parameter is constrained or updated in blocks
  };

  static int64_t begin_of(const Piece& piece) { return piece.range.begin; }
  static bool is_constrained(const ParamInfo& param) {
    return param.learning.constraint.kind != NormConstraint::Kind::none;
  }

  void change(const Update& update, const Hyperparameters& h, float clip,
              const Piece& piece) const {
    const ParamInfo& param = params_.params()[piece.param];
    if (param.is_state)
      return merge_state(update, op::merge_rate(param.merge_rate, update.batches), piece.range);
    if (param.frozen) return;
    if (h.kind == Hyperparameters::Kind::muon) {
      const auto [begin, size] = piece.range;
      muon(h, param.learning.method, clip,
           {size / param.row.size(), param.row.size(),
            static_cast<const float*>(update.gradient) + begin, update.weights + begin,
            update.velocity + begin});
    } else {
      step(update, h, clip, piece.range);
    }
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
