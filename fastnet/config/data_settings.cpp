#include "fastnet/config/data_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/data/decode/conversion.h"
#include "fastnet/data/summary.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::training {
namespace {

// "balanced" is scikit-learn's: each class weighs as much as any other.
std::vector<double> class_weights(const std::string& text, const std::vector<int64_t>& counts) {
  std::vector<double> weights;
  if (text == "balanced") {
    for (const int64_t count : counts)
      weights.push_back(count > 0 ? 1 / static_cast<double>(count) : 0);
    return weights;
  }
  for (const std::string& item : parser::split_list(text)) {
    weights.push_back(parser::parse_number(item).value_or(-1));
  }
  if (weights.size() != counts.size() || std::ranges::min(weights) < 0) {
    throw InputError(fmt::format(
        "--class-weights {}: write balanced, or a number of at least 0 for each of the {} classes",
        text, counts.size()));
  }
  return weights;
}

// Their mean over the samples is 1, so that the learning rate keeps its meaning.
void add_sample_weights(const std::string& text, data::Split& split, size_t classes) {
  const std::vector<double> weights = class_weights(text, data::class_counts(split, classes));
  double mean = 0;
  for (const int32_t label : split.labels)
    mean += weights[label] / static_cast<double>(split.labels.size());
  if (mean <= 0)
    throw InputError("--class-weights " + text + ": every training image would weigh nothing");
  const auto values = std::make_shared<std::vector<float>>();
  for (const int32_t label : split.labels)
    values->push_back(static_cast<float>(weights[label] / mean));
  split.targets.push_back({nn::kSampleWeight, {}, values});
}

}  // namespace

data::DataOptions data_options(const TrainOptions& options) {
  const auto range = [](const std::string& text, const char* flag) {
    return text.empty() ? data::Range{} : data::parse_range(text, flag);
  };
  return {.holdout = options.holdout,
          .train_range = range(options.train_range, "--train-range"),
          .test_range = range(options.test_range, "--test-range"),
          .target = options.target,
          .task = options.task.empty() ? std::nullopt : std::optional(nn::parse_task(options.task)),
          .pixel_rules = data::parse_pixel_rules(options.pixel_range, options.background),
          .rules = static_cast<int>(options.data_rules)};
}

void settle_data(TrainOptions& options, data::DataSet& data) {
  if (options.task.empty()) options.task = to_string(data.task);
  if (options.pixel_range.empty()) options.pixel_range = data::range_text(data.pixel_rules);
  if (options.background.empty()) options.background = data::background_text(data.pixel_rules);

  const nn::Task task = nn::parse_task(options.task);
  if (task != nn::Task::multiclass &&
      (options.balanced_sampling || !options.class_weights.empty())) {
    throw InputError(
        fmt::format("--class-weights and --balanced-sampling need one class for each image, but "
                    "the task is {}{}",
                    options.task,
                    task == nn::Task::multilabel ? "; --set posWeight=X weighs rare labels" : ""));
  }
  if (task != nn::Task::regression && !options.loss.empty()) {
    throw InputError(
        fmt::format("--loss {} is for a regression, but the task is {}; pass --task regression, or "
                    "leave it out",
                    options.loss, options.task));
  }
  if (!options.class_weights.empty() && !data.train.labels.empty() && data.train.targets.empty()) {
    add_sample_weights(options.class_weights, data.train, data.classes.size());
  }
}

NetworkOptions network_options(const TrainOptions& options, const data::DataSet& data,
                               Shape input) {
  return {.input = input,
          .classes = static_cast<int>(data.classes.size()),
          .strict = options.network.strict,
          .task = options.task.empty() ? data.task : nn::parse_task(options.task),
          .squared_loss = options.loss == "mse",
          .sample_weights = !options.class_weights.empty(),
          .freeze = parser::split_list(options.freeze)};
}

Network network_for(const NetworkSource& source, const NetworkOptions& options,
                    const data::DataSet& data) {
  try {
    Network network(source, options);
    if (network.accuracy_cost() >= 0 && network.task() != nn::Task::multiclass) {
      throw InputError(fmt::format(
          "{}: its cost takes one class for each image, but the task is {}; use {}",
          source.layers.name, to_string(network.task()),
          network.task() == nn::Task::regression ? "cost.huber or cost.mse" : "cost.bce_logits"));
    }
    return network;
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (message.find(" outputs, but there are ") == std::string::npos || data.train.labels.empty())
      throw;
    std::vector<std::string> lines = data::describe(data);
    for (const std::string& warning : data::all_warnings(data)) lines.push_back(warning);
    throw InputError(
        fmt::format("the data was read as {} with {}, which the network does not fit:\n  {}\nIf "
                    "that reading is right: {}",
                    data.format, data::describe_task(data), parser::join(lines, "\n  "), message));
  }
}

// An imported checkpoint has read no data yet.
int64_t saved_data_rules(const checkpoint::Checkpoint& saved) {
  if (saved.settings.has("data-rules")) return saved.settings.integer("data-rules");
  return saved.settings.has("data") ? 1 : data::kDataRules;
}

TrainOptions saved_options(const checkpoint::Checkpoint& saved) {
  TrainOptions options;
  for (const Setting& setting : settings_of(options)) setting.read_from(saved.settings);
  options.data_rules = saved_data_rules(saved);
  return options;
}

}  // namespace fastnet::training
