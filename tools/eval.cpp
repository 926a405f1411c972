#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "fastnet/config/data_settings.h"
#include "fastnet/config/scored_data.h"
#include "fastnet/core/escape.h"
#include "fastnet/data/damage_log.h"
#include "fastnet/eval/model.h"
#include "tools/command.h"
#include "tools/common_flags.h"
#include "tools/table.h"

namespace fastnet::tools {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;

// A JSON object keyed by class. A name that repeats, as ImageNet's two cranes do, gets its number.
std::string per_class_json(const evaluation::PredictionScores& scores, const Names& classes) {
  std::set<std::string> seen;
  std::string members;
  for (size_t i = 0; i < classes.size(); ++i) {
    const std::string name =
        seen.insert(classes[i]).second ? classes[i] : fmt::format("{} ({})", classes[i], i);
    members += fmt::format("{}{}:{}", i == 0 ? "" : ",",
                           Json(name).dump(-1, ' ', false, Json::error_handler_t::replace),
                           scores.of_output(i).json());
  }
  return "{" + members + "}";
}

// Of many classes it shows those that are tested and have the lowest F1.
std::string per_class_table(const evaluation::PredictionScores& scores, const Names& classes) {
  constexpr size_t kMostRows = 30;
  std::vector<std::pair<std::string, checkpoint::Record>> shown;
  for (size_t i = 0; i < classes.size(); ++i) shown.emplace_back(classes[i], scores.of_output(i));
  std::string footer;
  const bool numbers = scores.task() == nn::Task::regression;
  if (shown.size() > kMostRows) {
    std::ranges::stable_sort(shown, {}, [&](const auto& row) {
      return numbers ? row.second.real("r2")
                     : row.second.real("f1") + (row.second.integer("samples") == 0 ? 2 : 0);
    });
    shown.resize(kMostRows);
    footer =
        fmt::format("These are the {} worst of {}; --json gives all.\n", kMostRows, classes.size());
  }
  std::vector<Names> cells{{numbers ? "target" : "class"}};
  for (const auto& [key, value] : shown[0].second.fields()) cells[0].push_back(key);
  for (const auto& [name, figures] : shown) {
    Names& row = cells.emplace_back(Names{text::escape(name)});
    for (const auto& [key, value] : figures.fields()) {
      row.push_back(key == "samples" ? std::to_string(figures.integer(key))
                                     : fmt::format(fmt::runtime(numbers ? "{:.5g}" : "{:.4f}"),
                                                   figures.real(key)));
    }
  }
  return format_table(cells, 1) + footer;
}

class Eval : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory, or one checkpoint in it, such as RUN/best");
    flags.add("--data", choice_.data, "The data set; by default the run's own");
    flags
        .add("--split", choice_.split,
             "By default what training tests on; all is for data without splits")
        .choices({"train", "val", "test", "all"});
    flags.add("--target", choice_.target, "The columns of a CSV file; by default the run's");
    flags.add("--test-range", choice_.test_range,
              "Batches or positions to test on; by default the run's");
    flags.add("--batch-size", batch_size_, "By default the run's");
    flags.add("--multiview", multiview_,
              "Average ten views of each image; by default as the run did");
    flags.add("--json", json_, "Print one JSON object");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  void run() override {
    const checkpoint::Loaded loaded = checkpoint::load(run_);
    TrainOptions options = training::saved_options(loaded.checkpoint);
    if (batch_size_ != 0) options.batch_size = batch_size_;
    validate(options);
    const evaluation::LoadedModel model(loaded, compute_, plugins_);
    const data::DataSet data =
        training::open_scored_data(loaded.checkpoint, model.network().task(), choice_);
    const std::string origin =
        text::escape(data.test.origin.empty() ? "the test split" : data.test.origin);
    log::info("scoring {} on {} images: {}", loaded.path, data.test.size, origin);

    evaluation::Evaluator evaluator = model.evaluator(
        data.test, static_cast<int>(options.batch_size), multiview_.value_or(options.multiview));
    const evaluation::Metrics scores =
        evaluator.score([] { return true; }, [](const auto&) {}).value();
    const std::vector<data::Skipped>& skipped = evaluator.skipped();
    if (scores.samples() == 0) {
      throw InputError(
          fmt::format("{}; nor could any other image of {} be read", skipped.at(0).reason, origin));
    }
    data::DamageLog damage(data, options.damage_limit());
    for (const data::Skipped& image : skipped) {
      if (const auto sentence = damage.add(data.test, image.id)) log::warn("{}", *sentence);
    }
    if (std::isnan(scores.loss())) {
      throw Error(loaded.path +
                  ": its outputs are not numbers, so it has diverged; score an earlier checkpoint");
    }
    json_ ? print_json(scores, data.classes, origin, std::ssize(skipped))
          : print_text(scores, data.classes, loaded.checkpoint.step);
  }

  static void print_text(const evaluation::Metrics& scores, const Names& classes, int64_t step) {
    fmt::print("step {}: {} on {} samples\n", step, scores.summary(), scores.samples());
    if (!scores.predictions().empty())
      fmt::print("\n{}", per_class_table(scores.predictions(), classes));
  }

  static void print_json(const evaluation::Metrics& scores, const Names& classes,
                         const std::string& origin, int64_t skipped) {
    checkpoint::Record record;
    scores.write_to(record);
    std::string object = record.set("samples", scores.samples())
                             .set("images_skipped", skipped)
                             .set("scored", origin)
                             .json();
    if (const evaluation::PredictionScores& predictions = scores.predictions();
        !predictions.empty()) {
      object.insert(
          object.size() - 1,
          fmt::format(",\"{}\":{}",
                      predictions.task() == nn::Task::regression ? "per_target" : "per_class",
                      per_class_json(predictions, classes)));
    }
    fmt::print("{}\n", object);
  }

  std::string run_;
  training::ScoringChoice choice_;
  int64_t batch_size_ = 0;
  std::optional<bool> multiview_;
  bool json_ = false;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;
};

const Registration<Eval> kEval("eval", "Score a checkpoint, in all and for each class");

}  // namespace
}  // namespace fastnet::tools
