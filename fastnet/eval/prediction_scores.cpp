#include "fastnet/eval/prediction_scores.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

namespace fastnet::evaluation {
namespace {

using nn::Task;

double share(auto part, auto whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

double average_precision(std::vector<std::pair<float, bool>> scored) {
  std::ranges::sort(scored, std::greater());
  double area = 0;
  int64_t hits = 0;
  int64_t counted = 0;
  for (size_t i = 0; i < scored.size(); ++i) {
    hits += scored[i].second ? 1 : 0;
    // No threshold lies between equal scores.
    if (i + 1 < scored.size() && scored[i + 1].first == scored[i].first) continue;
    area += static_cast<double>(hits - counted) * share(hits, i + 1);
    counted = hits;
  }
  return share(area, hits);
}

double PredictionScores::Output::f1() const { return share(2 * hits, wanted + given); }

double PredictionScores::Output::r2() const {
  if (target_squares > 0) return 1 - squared_error / target_squares;
  return squared_error == 0 ? 1 : 0;
}

void PredictionScores::add(const Prediction& prediction) {
  const auto [id, label, outputs, targets] = prediction;
  if (task_ != Task::multiclass && targets.empty()) return;
  ++samples_;
  if (task_ == Task::multiclass) {
    const auto best = std::ranges::max_element(outputs) - outputs.begin();
    const float own = outputs[label];
    // Written so that a NaN is an error, as in op::Cost.
    const auto rivals =
        std::ranges::count_if(outputs, [own](float other) { return !(other < own); });
    ++outputs_[label].wanted;
    ++outputs_[best].given;
    const int hit = best == label && !std::isnan(own) ? 1 : 0;
    outputs_[label].hits += hit;
    right_ += hit;
    in_top5_ += rivals <= 5 && !std::isnan(own) ? 1 : 0;
    return;
  }
  bool all_right = true;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    if (task_ == Task::multilabel) {
      const bool wanted = targets[i] > 0.5F;
      const bool given = outputs[i] > 0.5F;
      output.wanted += wanted ? 1 : 0;
      output.given += given ? 1 : 0;
      output.hits += wanted && given ? 1 : 0;
      output.scored.emplace_back(std::isnan(outputs[i]) ? -1 : outputs[i], wanted);
      all_right = all_right && wanted == given;
    } else {
      const double error = double{outputs[i]} - targets[i];
      output.absolute_error += std::abs(error);
      output.squared_error += error * error;
      // Welford's update, since targets may lie far from zero.
      const double surprise = targets[i] - output.target_mean;
      output.target_mean += share(surprise, samples_);
      output.target_squares += surprise * (targets[i] - output.target_mean);
    }
  }
  right_ += all_right ? 1 : 0;
}

template <class Figure>
double PredictionScores::mean_over_outputs(Figure figure) const {
  double sum = 0;
  for (const Output& output : outputs_) sum += std::invoke(figure, output);
  return share(sum, outputs_.size());
}

double PredictionScores::accuracy() const { return share(right_, samples_); }

double PredictionScores::top5_accuracy() const { return share(in_top5_, samples_); }

double PredictionScores::mean_average_precision() const {
  return mean_over_outputs([](const Output& output) { return average_precision(output.scored); });
}

double PredictionScores::mean_absolute_error() const {
  return share(mean_over_outputs(&Output::absolute_error), samples_);
}

double PredictionScores::micro_f1() const {
  Output all;
  for (const Output& output : outputs_) {
    all.wanted += output.wanted;
    all.given += output.given;
    all.hits += output.hits;
  }
  return all.f1();
}

double PredictionScores::score() const {
  if (task_ == Task::multiclass) return accuracy();
  return task_ == Task::multilabel ? mean_average_precision() : -mean_absolute_error();
}

void PredictionScores::write_to(checkpoint::Record& record, const std::string& prefix) const {
  if (task_ == Task::multilabel) {
    record.set(prefix + "mean_average_precision", mean_average_precision())
        .set(prefix + "f1_micro", micro_f1())
        .set(prefix + "f1_macro", mean_over_outputs(&Output::f1))
        .set(prefix + "subset_accuracy", accuracy());
  } else if (task_ == Task::regression) {
    record.set(prefix + "mean_absolute_error", mean_absolute_error())
        .set(prefix + "mean_squared_error",
             share(mean_over_outputs(&Output::squared_error), samples_))
        .set(prefix + "r2", mean_over_outputs(&Output::r2));
  }
}

std::string PredictionScores::summary() const {
  if (task_ == Task::multiclass) return fmt::format("accuracy {:.2f}%", 100 * accuracy());
  if (task_ == Task::multilabel) {
    return fmt::format("mAP {:.2f}%, F1 {:.2f}%", 100 * mean_average_precision(), 100 * micro_f1());
  }
  return fmt::format("mean absolute error {:.5g}, R² {:.3f}", mean_absolute_error(),
                     mean_over_outputs(&Output::r2));
}

checkpoint::Record PredictionScores::of_output(size_t output) const {
  const Output& one = outputs_.at(output);
  checkpoint::Record record;
  if (task_ == Task::regression) {
    return record.set("mean_absolute_error", share(one.absolute_error, samples_))
        .set("mean_squared_error", share(one.squared_error, samples_))
        .set("r2", one.r2());
  }
  record.set("precision", share(one.hits, one.given))
      .set("recall", share(one.hits, one.wanted))
      .set("f1", one.f1());
  if (task_ == Task::multilabel) record.set("average_precision", average_precision(one.scored));
  return record.set("samples", one.wanted);
}

}  // namespace fastnet::evaluation
