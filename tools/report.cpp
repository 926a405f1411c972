#include <fmt/core.h>

#include <algorithm>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "fastnet/data/sources.h"
#include "fastnet/eval/model.h"
#include "fastnet/net/plugin.h"
#include "fastnet/report/confusion.h"
#include "fastnet/report/filters.h"
#include "fastnet/report/page.h"
#include "tools/command.h"
#include "tools/common_flags.h"
#include "tools/output_file.h"

namespace fastnet::tools {
namespace {

// At most `count` samples. They are spread over the split, which may be sorted by class.
data::Split spread_subset(const data::Split& split, int64_t count) {
  if (split.size <= count) return split;
  std::vector<uint32_t> images;
  std::vector<int32_t> labels;
  for (int64_t i = 0; i < count; ++i) {
    const auto id = static_cast<uint32_t>(i * split.size / count);
    images.push_back(split.image(id));
    labels.push_back(split.label(id));
  }
  return {static_cast<uint32_t>(count), data::subset_source(split.images, images), labels};
}

// A page with a gap serves better than none, so a part that fails leaves a note in its place.
std::string left_out(const std::string& part, const Error& error) {
  log::warn("{} left out: {}", part, error.what());
  return report::note(fmt::format("Left out: {}", error.what()));
}

class Report : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory; the run may be in progress");
    flags.add("--output", output_, "The file to write; by default RUN/report.html");
    flags.add("--data", data_, "The data set for the confusion matrix; by default the run's own");
    flags.add("--samples", samples_, "The most test images for the confusion matrix; 0 omits it");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  void run() override {
    if (samples_ < 0) throw InputError("--samples must be 0 or more");
    require_run_directory();
    const std::string path = output_.empty() ? run_ + "/report.html" : output_;
    check_output_file(path, ".html", "--output");
    load_plugins(plugins_);
    const std::string page = report::make_page(run_, report::read_history(run_), sections());
    try {
      replace_file(path, page);
    } catch (const Error& error) {
      throw InputError(fmt::format("{}; choose another place with --output", error.what()));
    }
    fmt::print("{}\n", path);
  }

  void require_run_directory() const {
    checkpoint::refuse_one_checkpoint(run_);
    if (!is_directory(run_) ||
        (checkpoint::list_steps(run_).empty() && !is_file(run_ + "/metrics.jsonl") &&
         !is_file(run_ + "/outcome.json"))) {
      throw InputError(run_ + ": is not a run directory; name the --checkpoint-dir of a run");
    }
  }

  std::vector<report::Section> sections() const {
    if (checkpoint::list_steps(run_).empty()) {
      return {{"Network", report::note("The run has not saved a checkpoint.")}};
    }
    std::optional<checkpoint::Loaded> loaded;
    std::optional<Network> network;
    std::vector<float> weights;
    try {
      loaded = checkpoint::load(run_);
      for (const std::string& warning : std::exchange(loaded->warnings, {}))
        log::warn("{}", warning);
      network = evaluation::saved_network(*loaded);
      weights = evaluation::saved_weights(*loaded, network->params());
    } catch (const InputError& error) {
      return {{"Network", left_out("the network is", error)}};
    }

    const std::string when = fmt::format(" at step {}", loaded->checkpoint.step);
    std::vector<report::Section> result;
    if (samples_ > 0 && !network->probabilities_layer().empty()) {
      result.push_back({"Confusion matrix" + when, confusion_or_note(*loaded)});
    }
    result.push_back({"First-layer filters" + when, report::draw_filters(*network, weights)});
    result.push_back({"Network", report::draw_network(*network)});
    return result;
  }

  std::string confusion_or_note(const checkpoint::Loaded& loaded) const {
    const evaluation::LoadedModel model(loaded, compute_);
    try {
      return confusion(model, test_split(loaded.checkpoint), loaded.checkpoint.classes).html();
    } catch (const InputError& error) {
      if (!data_.empty()) throw;
      return left_out("the confusion matrix is", error);
    }
  }

  // The run's own settings decide which samples are held out.
  data::Split test_split(const checkpoint::Checkpoint& saved) const {
    TrainOptions options;
    for (const Setting& setting : settings_of(options)) setting.read_from(saved.settings);
    if (!data_.empty()) options.data = data_;
    if (options.data.empty()) throw InputError("the run names no data set; give one with --data");
    data::DataSet data = training::open_training_data(options);
    data::match_classes(data, saved.classes);
    if (data.test.size == 0) throw InputError(options.data + ": has no test samples");
    return spread_subset(data.test, samples_);
  }

  static report::Confusion confusion(const evaluation::LoadedModel& model, const data::Split& split,
                                     const std::vector<std::string>& classes) {
    evaluation::Evaluator evaluator = model.evaluator(split);
    const std::vector<std::vector<float>> rows = evaluator.probabilities();
    report::Confusion result(classes);
    for (uint32_t id = 0; id < split.size; ++id) {
      const std::vector<float>& row = rows[id];
      if (row.empty()) continue;
      result.add(split.label(id), static_cast<int>(std::ranges::max_element(row) - row.begin()));
    }
    for (const data::Skipped& skipped : evaluator.skipped())
      log::warn("skipped {}", skipped.reason);
    return result;
  }

  std::string run_;
  std::string output_;
  std::string data_;
  int64_t samples_ = 10000;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;
};

const Registration<Report> kReport("report", "Write a run's curves and figures as one HTML page");

}  // namespace
}  // namespace fastnet::tools
