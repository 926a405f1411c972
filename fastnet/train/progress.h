#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "fastnet/checkpoint/record.h"
#include "fastnet/dist/server.h"
#include "fastnet/optim/optimizer.h"
#include "fastnet/train/divergence.h"

namespace fastnet::training {

// How far a run has come, across resumes: the `progress` section of a manifest.
struct Progress {
  dist::Ledger ledger;
  int64_t samples = 0;  // that have gone into an update
  int64_t updates_rejected = 0;
  std::optional<double> test_accuracy;  // of the latest test
  int64_t tested_step = -1;
  std::optional<double> test_score{};  // Metrics::score() of that test
  std::optional<double> best_score{};
  int64_t tests_since_best = 0;
  std::vector<double> recent_accuracies;  // of the last few tests, oldest first
  optim::History history;
  std::set<int64_t> skipped_train;  // damaged images, by sample id
  std::set<int64_t> skipped_test;
  std::optional<int64_t> data_fingerprint;
  int64_t samples_per_step = 0;  // what a batch of the ledger holds; 0 if not known
  std::optional<int64_t> pixel_fingerprint;
  std::string image_shape;  // of the training images, if they all have one
  DivergenceWatch divergence;

  // Notes a test. Returns whether the mean of the five tests before it is below what that mean was
  // one test earlier, which is the original fastnet's rule for stopping.
  bool accuracy_falls(double accuracy);

  // Notes a test too, and returns `tests_since_best`.
  int64_t note_score(double score);
  bool is_best_at(int64_t step) const { return tested_step == step && tests_since_best == 0; }

  checkpoint::Record record() const;
  // Only the step is required, so that a checkpoint made by other means can be trained on.
  static Progress from(const checkpoint::Record& record, int64_t step, const std::string& place);
};

}  // namespace fastnet::training
