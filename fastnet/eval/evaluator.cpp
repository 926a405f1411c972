#include "fastnet/eval/evaluator.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

namespace fastnet::evaluation {
namespace {

std::vector<std::string> all_kept(const Network& network, const std::vector<std::string>& keep) {
  std::vector<std::string> layers = PrecisionRecall(network).layers();
  layers.insert(layers.end(), keep.begin(), keep.end());
  return layers;
}

void add_predictions(const Batch& batch, std::span<const float> rows, size_t width, Metrics& scores,
                     const Evaluator::Observer& observe) {
  const auto targets = std::ranges::find(batch.targets, nn::kTargets, &nn::TargetRows::name);
  for (size_t i = 0; i < batch.samples.size(); ++i) {
    Prediction prediction{batch.samples[i].id, batch.samples[i].label,
                          rows.subspan(i * width, width)};
    if (targets != batch.targets.end())
      prediction.targets = targets->values.subspan(i * width, width);
    scores.predictions().add(prediction);
    if (observe) observe(prediction);
  }
}

Score classifier_score(std::span<const Sample> samples, std::span<const float> probabilities,
                       size_t classes, int top_k) {
  Score score;
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto row = probabilities.subspan(i * classes, classes);
    const float own = row[samples[i].label];
    // Written so that a NaN is an error, as in op::Cost.
    const auto rivals = std::ranges::count_if(row, [&](float other) { return !(other < own); }) - 1;
    score.loss -= std::log(std::max(own, op::kLeastProbability));
    score.errors += rivals >= 1;
    score.top5_errors += rivals >= 5;
    score.topk_errors += rivals >= top_k;
  }
  return score;
}

}  // namespace

Evaluator::Evaluator(const Network& network, Backend& backend, CompileOptions compile,
                     const data::Split& split, const Preprocessing& preprocessing,
                     const data::LoaderOptions& loading, const std::vector<std::string>& keep)
    : device_(&backend.device()),
      preprocessing_(preprocessing),
      loading_(loading),
      program_(
          network.program(Mode::test, loading.batch_size, compile.passes, all_kept(network, keep))),
      no_scores_(network),

      views_(loading.multiview ? data::kViews : preprocessing.test_views),
      accuracy_cost_(network.accuracy_cost()),
      kept_(keep.size()) {
  if (!network.probabilities_layer().empty()) head_ = network.head();
  if (views_ > 1 && !head_) {
    throw InputError(
        "--multiview and --test-views average predictions, and this network makes none; "
        "leave them out");
  }
  compile.normalization = preprocessing.normalization;
  executor_ = backend.compile(program_, compile);
  set_split(split);
}

void Evaluator::set_split(const data::Split& split) {
  data::check_input(split, preprocessing_.input);
  loader_.reset();  // first, so that its memory is free for the next
  loader_ = data::make_data_loader(split, preprocessing_, *device_, loading_);
  samples_ = split.size;
}

int64_t Evaluator::batches() const { return ceil_div<int64_t>(samples_, program_.batch_size); }

std::vector<uint32_t> Evaluator::ids(int64_t batch) const {
  const int64_t first = batch * program_.batch_size;
  std::vector<uint32_t> ids(std::min<int64_t>(program_.batch_size, samples_ - first));
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

Batch Evaluator::start(int64_t pass) {
  if (pass == 0) skipped_.clear();
  const Batch fetched = loader_->fetch(pass % views_, ids(pass / views_));
  if (pass % views_ == 0)
    skipped_.insert(skipped_.end(), loader_->skipped().begin(), loader_->skipped().end());
  executor_->load(fetched);
  executor_->run(0);
  const int64_t last = std::min(pass + data::DataLoader::kLookahead, batches() * views_ - 1);
  for (int64_t ahead = pass == 0 ? 1 : pass + data::DataLoader::kLookahead; ahead <= last;
       ++ahead) {
    loader_->announce(ahead % views_, ids(ahead / views_));
  }
  return fetched;
}

std::vector<float> Evaluator::read_predictions() {
  const Value output = program_.outputs[0];
  std::vector<float> rows = executor_->read(output);
  const auto width = static_cast<size_t>(program_[output].shape.size());
  for (size_t start = 0; start < rows.size(); start += width)
    head_->predict(std::span(rows).subspan(start, width));
  return rows;
}

// The views' mean prediction is scored. Any cost but a classifier's is the mean of its own values.
void Evaluator::score_views(int64_t batch, Metrics& scores, const Observer& observe) {
  const Value output = program_.outputs.at(0);
  const int64_t classes = program_[output].shape.size();
  std::vector<float> mean(program_[output].size());
  const float share = 1 / static_cast<float>(views_);
  StepReport report;
  Batch fetched;
  for (int view = 0; view < views_; ++view) {
    fetched = start(batch * views_ + view);
    const StepReport one = executor_->collect();
    for (size_t i = 0; i < program_.costs.size(); ++i) {
      report.scores[i].loss += share * one.scores[i].loss;
      report.scores[i].errors += share * one.scores[i].errors;
    }
    const std::vector<float> values = read_predictions();
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += share * values[i];
  }
  if (accuracy_cost_ >= 0) {
    report.scores[accuracy_cost_] =
        classifier_score(fetched.samples, mean, classes, program_.costs[accuracy_cost_].cost.top_k);
  }
  scores.add(report, std::ssize(fetched.samples));
  if (observe || accuracy_cost_ < 0) add_predictions(fetched, mean, classes, scores, observe);
}

std::optional<Metrics> Evaluator::score(const std::function<bool()>& go_on,
                                        const Observer& observe) {
  Metrics scores = no_scores_;
  const bool reads_predictions = head_ && (observe || accuracy_cost_ < 0);
  std::deque<int64_t> in_flight;  // each step's sample count
  const auto collect = [&] {
    scores.add(executor_->collect(), in_flight.front());
    in_flight.pop_front();
  };
  int64_t batch = 0;
  for (; batch < batches() && go_on(); ++batch) {
    if (views_ > 1) {
      score_views(batch, scores, observe);
      continue;
    }
    if (in_flight.size() == Executor::kMaxStepsInFlight) collect();
    const Batch fetched = start(batch);
    in_flight.push_back(std::ssize(fetched.samples));
    if (scores.detections().layers().empty() && !reads_predictions) continue;
    collect();
    scores.detections().add(program_, *executor_, std::ssize(fetched.samples));
    if (!reads_predictions) continue;
    add_predictions(fetched, read_predictions(), program_[program_.outputs[0]].shape.size(), scores,
                    observe);
  }
  while (!in_flight.empty()) collect();
  return batch == batches() ? std::optional(scores) : std::nullopt;
}

std::vector<std::vector<float>> Evaluator::probabilities() {
  if (!head_) {
    throw InputError(
        "the network predicts nothing: none of its costs compares an output with the labels");
  }
  const Value output = program_.outputs.at(0);
  const int64_t classes = program_[output].shape.size();
  std::vector<std::vector<float>> rows(samples_);
  for (int64_t batch = 0; batch < batches(); ++batch) {
    const Batch fetched = start(batch * views_);
    executor_->collect();
    const std::vector<float> values = read_predictions();
    auto row = values.begin();
    for (const Sample& sample : fetched.samples) {
      rows[sample.id].assign(row, row + classes);
      row += classes;
    }
  }
  return rows;
}

void Evaluator::each_batch(
    const std::function<void(std::span<const Sample>, std::span<const float>)>& take) {
  const auto outputs = std::span(program_.outputs).last(kept_);
  int64_t width = 0;
  for (const Value output : outputs) width += program_[output].shape.size();
  for (int64_t batch = 0; batch < batches(); ++batch) {
    const Batch fetched = start(batch * views_);
    executor_->collect();
    std::vector<float> rows(fetched.samples.size() * width);
    int64_t column = 0;
    for (const Value output : outputs) {
      const ParamInfo layout{.row = program_[output].shape};
      const std::vector<float> values = executor_->read(output);
      for (size_t i = 0; i < fetched.samples.size(); ++i) {
        to_channel_first(layout, std::span(values).subspan(i * layout.size(), layout.size()),
                         std::span(rows).subspan(i * width + column, layout.size()));
      }
      column += layout.size();
    }
    take(fetched.samples, rows);
  }
}

}  // namespace fastnet::evaluation
