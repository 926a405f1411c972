#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/eval/precision_recall.h"
#include "fastnet/eval/prediction_scores.h"
#include "fastnet/net/network.h"

namespace fastnet::evaluation {

// A network's results, summed over many batches in double.
class Metrics {
 public:
  explicit Metrics(const Network& network);

  void add(const StepReport& report, int64_t samples);
  void clear();
  PrecisionRecall& detections() { return detections_; }     // only tests count these
  PredictionScores& predictions() { return predictions_; }  // and these
  const PredictionScores& predictions() const { return predictions_; }

  int64_t samples() const { return samples_; }
  // Means over the samples. A network that does not classify has no accuracy.
  double loss() const;
  std::optional<double> accuracy() const;
  std::optional<double> top5_accuracy() const;
  // What makes one checkpoint better than another: PredictionScores::score(), or minus the loss.
  double score() const;

  // Adds `prefix` + "accuracy", "top5_accuracy" and "loss". A network with several costs, or with
  // a top-k of its own, also gets those by name.
  void write_to(checkpoint::Record& record, const std::string& prefix = "") const;
  std::string summary() const;  // "loss 0.2512, accuracy 91.20%"

 private:
  struct Cost {
    CostInfo info;
    std::vector<int> children;  // reported with it as one total
    double loss = 0;
    double errors = 0;
    double top5_errors = 0;
    double topk_errors = 0;
  };

  double mean(double sum) const { return sum / static_cast<double>(samples_); }
  std::optional<double> share_right(double Cost::*errors) const;

  std::vector<Cost> costs_;
  int accuracy_cost_;
  PrecisionRecall detections_;
  PredictionScores predictions_;
  int64_t samples_ = 0;
};

// A null where there is no number.
checkpoint::Record::Value or_null(std::optional<double> number);

}  // namespace fastnet::evaluation
