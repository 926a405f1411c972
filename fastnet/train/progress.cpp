#include "fastnet/train/progress.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "fastnet/core/error.h"
#include "fastnet/eval/metrics.h"

namespace fastnet::training {
namespace {

std::vector<int64_t> list(const std::set<int64_t>& ids) { return {ids.begin(), ids.end()}; }

void check_ledger(const dist::Ledger& ledger, int64_t step, const std::string& place) {
  const std::vector<int64_t>& open = ledger.unfinished;
  const bool ascending = std::ranges::adjacent_find(open, std::greater_equal()) == open.end();
  const bool assigned = open.empty() || (open.front() >= 0 && open.back() < ledger.next);
  if (ledger.next >= 0 && ascending && assigned && ledger.step() == step) return;
  throw InputError(place + ": its next_batch and unfinished_batches do not add up to its step");
}

}  // namespace

bool Progress::accuracy_falls(double accuracy) {
  constexpr size_t kAveraged = 5;
  std::vector<double>& recent = recent_accuracies;
  recent.push_back(accuracy);
  if (recent.size() < kAveraged + 2) return false;
  recent.erase(recent.begin(), recent.end() - (kAveraged + 2));
  return recent[kAveraged] < recent[0];  // the two means share all other terms
}

int64_t Progress::note_score(double score) {
  if (!std::isfinite(score)) {
    test_score.reset();
    return ++tests_since_best;
  }
  test_score = score;
  if (best_score && score <= *best_score) return ++tests_since_best;
  best_score = score;
  return tests_since_best = 0;
}

checkpoint::Record Progress::record() const {
  checkpoint::Record result;
  result.set("next_batch", ledger.next)
      .set("unfinished_batches", ledger.unfinished)
      .set("samples_per_step", samples_per_step)
      .set("samples", samples)
      .set("updates_rejected", updates_rejected)
      .set("latest_test_accuracy", evaluation::or_null(test_accuracy))
      .set("latest_test_step", tested_step)
      .set("latest_test_score", evaluation::or_null(test_score))
      .set("best_test_score", evaluation::or_null(best_score))
      .set("tests_since_best", tests_since_best)
      .set("recent_test_accuracies", recent_accuracies)
      .set("usual_gradient_norm", history.average_norm)
      .set("gap_updates", history.gap_updates)
      .set("merged_steps", history.merged_steps)
      .set("round_steps", history.round.steps)
      .set("round_samples", history.round.samples)
      .set("skipped_train", list(skipped_train))
      .set("skipped_test", list(skipped_test));
  if (data_fingerprint) result.set("data_fingerprint", *data_fingerprint);
  if (pixel_fingerprint) result.set("pixel_fingerprint", *pixel_fingerprint);
  if (!image_shape.empty()) result.set("image_shape", image_shape);
  divergence.write_to(result);
  return result;
}

Progress Progress::from(const checkpoint::Record& record, int64_t step, const std::string& place) {
  const auto integer = [&record](const char* key, int64_t otherwise = 0) {
    return record.has(key) ? record.integer(key) : otherwise;
  };
  const auto integers = [&record](const char* key) {
    return record.has(key) ? record.integers(key) : std::vector<int64_t>{};
  };
  const auto real = [&record](const char* key) {
    return record.has(key) ? std::optional(record.real(key)) : std::nullopt;
  };
  Progress progress{.ledger = {integer("next_batch", step), integers("unfinished_batches")},
                    .samples = integer("samples"),
                    .updates_rejected = integer("updates_rejected"),
                    .test_accuracy = real("latest_test_accuracy"),
                    .tested_step = integer("latest_test_step", -1),
                    .test_score = real("latest_test_score"),
                    .best_score = real("best_test_score"),
                    .tests_since_best = integer("tests_since_best")};
  optim::History& history = progress.history;
  history.average_norm = real("usual_gradient_norm").value_or(0);
  history.gap_updates = integer("gap_updates");
  history.merged_steps = integer("merged_steps");
  history.round = {integer("round_steps"), integer("round_samples")};
  if (std::min({history.merged_steps, history.round.steps, history.round.samples}) < 0 ||
      history.merged_steps > step - history.round.steps) {
    throw InputError(place +
                     ": its merged_steps, round_steps and round_samples do not fit its step");
  }
  for (const int64_t id : integers("skipped_train")) progress.skipped_train.insert(id);
  for (const int64_t id : integers("skipped_test")) progress.skipped_test.insert(id);
  if (record.has("recent_test_accuracies"))
    progress.recent_accuracies = record.reals("recent_test_accuracies");
  if (record.has("data_fingerprint")) progress.data_fingerprint = integer("data_fingerprint");
  progress.samples_per_step = integer("samples_per_step");
  if (record.has("pixel_fingerprint")) progress.pixel_fingerprint = integer("pixel_fingerprint");
  if (record.has("image_shape")) progress.image_shape = record.text("image_shape");
  progress.divergence = DivergenceWatch(record, step);
  check_ledger(progress.ledger, step, place);
  return progress;
}

}  // namespace fastnet::training
