#include "fastnet/eval/metrics.h"

#include <fmt/core.h>

#include <algorithm>

namespace fastnet::evaluation {

checkpoint::Record::Value or_null(std::optional<double> number) {
  if (!number) return {};
  return *number;
}

Metrics::Metrics(const Network& network)
    : accuracy_cost_(network.accuracy_cost()),
      detections_(network),
      predictions_(network.task(),
                   network.probabilities_layer().empty() ? 0 : network.options().classes) {
  for (const CostInfo& info : network.program(Mode::test, 1).costs) costs_.push_back({info});
  const std::vector<LayerFacts>& layers = network.layers();
  for (const LayerFacts& layer : layers) {
    if (layer.score < 0) continue;
    for (const std::string& name : layer.children) {
      const auto child = std::ranges::find(layers, name, &LayerFacts::name);
      costs_[layer.score].children.push_back(child->score);
    }
  }
}

void Metrics::add(const StepReport& report, int64_t samples) {
  samples_ += samples;
  for (size_t i = 0; i < costs_.size(); ++i) {
    const Score& score = report.scores[i];
    costs_[i].loss += score.loss;
    costs_[i].errors += score.errors;
    costs_[i].top5_errors += score.top5_errors;
    costs_[i].topk_errors += score.topk_errors;
  }
}

void Metrics::clear() {
  samples_ = 0;
  for (Cost& cost : costs_) cost = {cost.info, cost.children};
}

double Metrics::loss() const {
  double sum = 0;
  for (const Cost& cost : costs_) {
    if (cost.info.cost.coefficient != 0) sum += cost.info.cost.coefficient * cost.loss;
  }
  return mean(sum);
}

std::optional<double> Metrics::share_right(double Cost::*errors) const {
  if (accuracy_cost_ < 0 || samples_ == 0) return std::nullopt;
  return mean(static_cast<double>(samples_) - costs_[accuracy_cost_].*errors);
}

// A network that learns classes through a binary cost has no cost that ranks them.
std::optional<double> Metrics::accuracy() const {
  const bool ranked_here =
      accuracy_cost_ < 0 && !predictions_.empty() && predictions_.task() == nn::Task::multiclass;
  return ranked_here ? predictions_.accuracy() : share_right(&Cost::errors);
}

std::optional<double> Metrics::top5_accuracy() const {
  return accuracy_cost_ < 0 && accuracy() ? predictions_.top5_accuracy()
                                          : share_right(&Cost::top5_errors);
}

double Metrics::score() const {
  return accuracy().value_or(predictions_.empty() ? -loss() : predictions_.score());
}

void Metrics::write_to(checkpoint::Record& record, const std::string& prefix) const {
  record.set(prefix + "accuracy", or_null(accuracy()))
      .set(prefix + "top5_accuracy", or_null(top5_accuracy()))
      .set(prefix + "loss", loss());
  if (!predictions_.empty()) predictions_.write_to(record, prefix);
  detections_.write_to(record, prefix);
  for (const Cost& cost : costs_) {
    const std::string name = prefix + "cost." + cost.info.layer;
    const int top_k = cost.info.cost.top_k;
    if (top_k > 1) record.set(fmt::format("{}.top{}_error", name, top_k), mean(cost.topk_errors));
    if (costs_.size() == 1 && accuracy_cost_ == 0) continue;
    double total = cost.loss;
    for (const int child : cost.children) total += costs_[child].loss;
    record.set(name, mean(total));
    using enum op::Cost::Kind;
    if (const auto kind = cost.info.cost.kind;
        kind != squares && kind != squared_error && kind != huber) {
      record.set(name + ".error", mean(cost.errors));
    }
  }
}

std::string Metrics::summary() const {
  const std::string text = fmt::format("loss {:.4f}", loss());
  const std::optional<double> share = accuracy();
  if (!share && !predictions_.empty()) return text + ", " + predictions_.summary();
  return share ? fmt::format("{}, accuracy {:.2f}%", text, 100 * *share) : text;
}

}  // namespace fastnet::evaluation
