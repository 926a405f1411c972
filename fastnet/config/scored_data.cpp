#include "fastnet/config/scored_data.h"

#include <fmt/core.h>

#include <filesystem>

#include "fastnet/config/data_settings.h"
#include "fastnet/config/job_spec.h"
#include "fastnet/core/escape.h"
#include "fastnet/data/formats/labels.h"
#include "fastnet/data/formats/split_names.h"
#include "fastnet/data/holdout.h"

namespace fastnet::training {
namespace {

constexpr const char* kBounds = "holdout_bounds";
constexpr const char* kProbes = "holdout_probes";

class Opener {
 public:
  Opener(const checkpoint::Checkpoint& saved, nn::Task task, const ScoringChoice& choice)
      : saved_(saved), split_(choice.split) {
    TrainOptions options = saved_options(saved);
    path_ = choice.data.empty() ? options.data : choice.data;
    if (path_.empty()) throw InputError("--data is required: the run names no data set");
    std::error_code missing;
    own_path_ = std::filesystem::equivalent(path_, options.data, missing);
    if (!choice.test_range.empty()) options.test_range = choice.test_range;
    if (!choice.target.empty()) options.target = choice.target;
    options_ = data_options(options);
    options_.task = task;
    if (split_ == "val" || split_ == "test") options_.test_split = split_;
  }

  data::DataSet open() {
    std::optional<data::DataSet> data = options_.rules == 1 ? open_by_first_rules() : std::nullopt;
    if (!data) data = open_by_present_rules();
    if (data->test.size == 0) return take_unsplit(std::move(*data));
    if (split_ == "all")
      throw InputError(path_ + ": has splits; choose --split train, val or test");
    if (split_ == "train") data->test = data->train;
    match(*data);
    return std::move(*data);
  }

 private:
  // Nothing unless the run's old reading of the data is the one to use.
  std::optional<data::DataSet> open_by_first_rules() const {
    data::DataOptions options = options_;
    options.test_split.clear();
    std::optional<data::DataSet> data;
    try {
      data = data::open_data(path_, options);
    } catch (const InputError&) {
      return {};  // the present rules may understand it, or say why not
    }
    if (!data->holdout)
      return options_.test_split.empty() || data->index.empty() ? data : std::nullopt;
    const checkpoint::Record& progress = saved_.progress;
    const bool same = progress.has("data_fingerprint") &&
                      progress.integer("data_fingerprint") == fingerprint(*data);
    if (split_ == "all" || !(same || own_path_)) return {};
    if (!same) {
      log::warn(
          "{} has changed since this run drew its hold-out by position, so the images drawn now "
          "include some that it trained on, and the score may be too high",
          path_);
    } else if (!own_path_) {
      log::info(
          "{} has the labels of the run's own data, so only its hold-out is scored; --split all "
          "scores every image",
          path_);
    }
    return data;
  }

  data::DataSet open_by_present_rules() const {
    data::DataOptions options = options_;
    options.rules = data::kDataRules;
    if (options_.rules > 1) return data::open_splits(path_, options);
    options.pixel_rules.background = data::PixelRules::Background::none;
    data::DataSet data = data::open_splits(path_, options);
    if (data.train.images->shape() || !data.pixel_rules.range) return data;
    options.pixel_rules.range = {0, 65535};  // as the run saw 16-bit files
    return data::open_splits(path_, options);
  }

  data::DataSet take_unsplit(data::DataSet data) const {
    data.test = data.train;
    match(data);
    const std::string origin = data.test.origin;
    data.test.origin = "all of " + origin;
    if (split_ == "all") return data;
    if (options_.rules == 1) {
      log::warn(
          "{} has no test split, so all of it is scored; this run is too old to tell whether it "
          "trained on any of it",
          path_);
    }
    if (!saved_.progress.has(kBounds)) return data;
    const data::Holdout holdout{saved_.progress.integers(kBounds),
                                saved_.progress.integers(kProbes)};
    if (holdout.bounds.size() != saved_.classes.size())
      throw InputError("the checkpoint's hold-out does not fit its classes");
    if (!own_path_ && !data::is_taken_from(holdout, data.test)) return data;
    data.test = data::held_part(holdout, data.test, /*held=*/split_ != "train");
    data.test.origin =
        (split_ == "train" ? "the training images of " : "the images held out of ") + origin;
    if (data.test.size == 0)
      throw InputError(
          fmt::format("none of {} is left; --split all scores every image", data.test.origin));
    return data;
  }

  // PyTorch numbers the folders 0, 1, 10, 2 as 0, 1, 2, 3.
  void match(data::DataSet& data) const {
    const bool unnamed = !saved_.settings.has("data") &&
                         saved_.classes == data::numbered_classes(saved_.classes.size());
    const std::vector<std::string> found = data.classes;
    data::match_classes(data, saved_.classes);
    if (!unnamed || found == saved_.classes || data.task != nn::Task::multiclass) return;
    log::warn(
        "the imported network has no class names, so the data's names ({}) are taken for the "
        "numbers "
        "of its outputs; if it numbered them in that order, as PyTorch does, import it again with "
        "--class-names",
        data::first_few(found));
  }

  const checkpoint::Checkpoint& saved_;
  std::string split_;
  std::string path_;
  bool own_path_ = false;
  data::DataOptions options_;
};

}  // namespace

data::DataSet open_scored_data(const checkpoint::Checkpoint& saved, nn::Task task,
                               const ScoringChoice& choice) {
  data::DataSet data = Opener(saved, task, choice).open();
  for (const std::string& note : data.notes) log::info("{}", text::escape(note));
  for (const std::string& warning : data.warnings) log::warn("{}", text::escape(warning));
  return data;
}

void save_holdout(const data::DataSet& data, checkpoint::Record& progress) {
  if (!data.holdout || data.holdout->bounds.empty()) return;
  progress.set(kBounds, data.holdout->bounds).set(kProbes, data.holdout->probes);
}

}  // namespace fastnet::training
