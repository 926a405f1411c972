#pragma once

// The scores that need each sample's prediction. They are defined as scikit-learn's are.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/core/targets.h"

namespace fastnet::evaluation {

struct Prediction {
  uint32_t id = 0;
  int32_t label = 0;
  std::span<const float> outputs;  // probabilities, or numbers in the targets' units
  std::span<const float> targets;  // empty for one class
};

// The area under the steps of the precision-recall curve. Each pair is a score, and whether the
// answer is yes. 0 if it never is.
double average_precision(std::vector<std::pair<float, bool>> scored);

class PredictionScores {
 public:
  PredictionScores(nn::Task task, size_t outputs) : task_(task), outputs_(outputs) {}

  nn::Task task() const { return task_; }
  bool empty() const { return samples_ == 0; }
  void add(const Prediction& prediction);

  // Each is a mean over the samples or the outputs. A label is given above a probability of 0.5.
  double accuracy() const;  // of several labels: the share of images that have all of them right
  double top5_accuracy() const;
  double mean_average_precision() const;
  double mean_absolute_error() const;
  // Accuracy, mean average precision, or minus the mean absolute error.
  double score() const;

  // The figures of a multi-label task or a regression, each after `prefix`.
  void write_to(checkpoint::Record& record, const std::string& prefix) const;
  std::string summary() const;  // "mAP 91.20%, F1 85.00%"
  // One class's or label's precision, recall, f1 and samples, or one regression target's errors.
  checkpoint::Record of_output(size_t output) const;

 private:
  struct Output {
    int64_t wanted = 0;
    int64_t given = 0;
    int64_t hits = 0;
    std::vector<std::pair<float, bool>> scored;
    double absolute_error = 0;
    double squared_error = 0;
    double target_mean = 0;
    double target_squares = 0;  // about that mean

    double f1() const;
    double r2() const;
  };

  template <class Figure>
  double mean_over_outputs(Figure figure) const;
  double micro_f1() const;

  nn::Task task_;
  std::vector<Output> outputs_;
  int64_t samples_ = 0;
  int64_t right_ = 0;
  int64_t in_top5_ = 0;
};

}  // namespace fastnet::evaluation
