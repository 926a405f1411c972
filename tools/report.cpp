#include <fmt/core.h>

#include <algorithm>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/config/scored_data.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "fastnet/eval/model.h"
#include "fastnet/net/plugin.h"
#include "fastnet/report/confusion.h"
#include "fastnet/report/filters.h"
#include "fastnet/report/mistakes.h"
#include "fastnet/report/page.h"
#include "fastnet/report/tables.h"
#include "tools/command.h"
#include "tools/common_flags.h"
#include "tools/output_file.h"

namespace fastnet::tools {
namespace {

// At most `count` samples. They are spread over the split, which may be sorted by class.
data::Split spread_subset(const data::Split& split, int64_t count) {
  if (split.size <= count) return split;
  std::vector<uint32_t> images(count);
  for (int64_t i = 0; i < count; ++i) images[i] = static_cast<uint32_t>(i * split.size / count);
  return data::subset(split, std::move(images));
}

// A page with a gap serves better than none, so a part that fails leaves a note in its place.
std::string left_out(const std::string& part, const Error& error) {
  log::warn("{} left out: {}", part, error.what());
  return report::note(fmt::format("Left out: {}", error.what()));
}

void require_run_directory(const std::string& run) {
  checkpoint::refuse_one_checkpoint(run);
  if (!is_directory(run) || (checkpoint::list_steps(run).empty() &&
                             !is_file(run + "/metrics.jsonl") && !is_file(run + "/outcome.json"))) {
    throw InputError(run + ": is not a run directory; name the --checkpoint-dir of a run");
  }
}

report::ComparedRun compared_run(const std::string& run) {
  report::ComparedRun result{run, report::read_history(run)};
  try {
    const checkpoint::Checkpoint saved = checkpoint::load(run).checkpoint;
    result.settings = saved.settings;
    result.settings.set("net.cfg checksum", fmt::format("{:08x}", checksum(saved.net)));
  } catch (const InputError& error) {
    log::warn("the settings are left out: {}", error.what());
  }
  return result;
}

class Report : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", runs_,
                   "A run directory, which may be in progress; or several, to compare");
    flags.add("--output", output_,
              "The file to write; by default RUN/report.html, or comparison.html in the first");
    flags.add("--data", data_, "The data set for the confusion matrix; by default the run's own");
    flags.add("--samples", samples_, "The most test images for the confusion matrix; 0 omits it");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  void run() override {
    if (samples_ < 0) throw InputError("--samples must be 0 or more");
    for (const std::string& run : runs_) require_run_directory(run);
    const std::string usual = runs_[0] + (runs_.size() == 1 ? "/report.html" : "/comparison.html");
    const std::string path = output_.empty() ? usual : output_;
    check_output_file(path, ".html", "--output");
    load_plugins(plugins_);
    const std::string page = make_page();
    try {
      replace_file(path, page);
    } catch (const Error& error) {
      throw InputError(fmt::format("{}; choose another place with --output", error.what()));
    }
    fmt::print("{}\n", path);
  }

  std::string make_page() const {
    if (runs_.size() == 1)
      return report::make_page(runs_[0], report::read_history(runs_[0]), sections(runs_[0]));
    std::vector<report::ComparedRun> compared;
    for (const std::string& run : runs_) compared.push_back(compared_run(run));
    return report::make_comparison(compared);
  }

  std::vector<report::Section> sections(const std::string& run) const {
    if (checkpoint::list_steps(run).empty()) {
      return {{"Network", report::note("The run has not saved a checkpoint.")}};
    }
    std::optional<checkpoint::Loaded> loaded;
    std::optional<Network> network;
    std::vector<float> weights;
    try {
      loaded = checkpoint::load(run);
      for (const std::string& warning : std::exchange(loaded->warnings, {}))
        log::warn("{}", warning);
      network = evaluation::saved_network(*loaded);
      weights = evaluation::saved_weights(*loaded, network->params());
    } catch (const InputError& error) {
      return {{"Network", left_out("the network is", error)}};
    }

    const std::string when = fmt::format(" at step {}", loaded->checkpoint.step);
    std::vector<report::Section> result;
    if (samples_ > 0 && !network->probabilities_layer().empty())
      result = scores_or_note(*loaded, when);
    result.push_back({"First-layer filters" + when, report::draw_filters(*network, weights)});
    result.push_back({"Network", report::draw_network(*network)});
    result.push_back(
        {"Settings", report::compare_settings({"value"}, {loaded->checkpoint.settings})});
    return result;
  }

  std::vector<report::Section> scores_or_note(const checkpoint::Loaded& loaded,
                                              const std::string& when) const {
    const evaluation::LoadedModel model(loaded, compute_);
    try {
      return scores(model, loaded.checkpoint, when);
    } catch (const InputError& error) {
      if (!data_.empty()) throw;
      return {{"Confusion matrix" + when, left_out("the confusion matrix is", error)}};
    }
  }

  std::vector<report::Section> scores(const evaluation::LoadedModel& model,
                                      const checkpoint::Checkpoint& saved,
                                      const std::string& when) const {
    const nn::Task task = model.network().task();
    const data::Split split =
        spread_subset(training::open_scored_data(saved, task, {.data = data_}).test, samples_);
    report::Confusion confusion(saved.classes);
    report::Mistakes mistakes(task, saved.classes);
    const auto observe = [&](const evaluation::Prediction& one) {
      confusion.add(one.label,
                    static_cast<int>(std::ranges::max_element(one.outputs) - one.outputs.begin()));
      mistakes.add(one.id, one.label, one.outputs, one.targets);
    };
    evaluation::Evaluator evaluator = model.evaluator(split);
    const evaluation::Metrics metrics = evaluator.score([] { return true; }, observe).value();
    if (metrics.samples() == 0)
      throw InputError(evaluator.skipped().at(0).reason + "; nor could any other image be read");
    for (const data::Skipped& skipped : evaluator.skipped())
      log::warn("skipped {}", skipped.reason);

    const report::Section worst{"Worst mistakes" + when, mistakes.html(split, saved.preprocessing)};
    if (task == nn::Task::multiclass) return {{"Confusion matrix" + when, confusion.html()}, worst};
    std::vector<checkpoint::Record> figures;
    for (size_t i = 0; i < saved.classes.size(); ++i)
      figures.push_back(metrics.predictions().of_output(i));
    return {{"Scores" + when, report::draw_records(saved.classes, figures)}, worst};
  }

  std::vector<std::string> runs_;
  std::string output_;
  std::string data_;
  int64_t samples_ = 10000;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;
};

const Registration<Report> kReport("report", "Write a run's curves and figures as one HTML page");

}  // namespace
}  // namespace fastnet::tools
