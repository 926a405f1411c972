#include <fmt/core.h>

#include "fastnet/config/job_spec.h"
#include "fastnet/data/damage_log.h"
#include "fastnet/eval/model.h"
#include "tools/command.h"
#include "tools/common_flags.h"

namespace fastnet::tools {
namespace {

class Eval : public Command {
  void declare(Flags& flags) override {
    flags.argument("RUN", run_, "A run directory, or one checkpoint in it");
    flags.add("--data", data_, "The data set; by default the run's own");
    flags.add("--test-range", test_range_, "Batches or positions to test on; by default the run's");
    flags.add("--batch-size", batch_size_, "By default the run's");
    flags.add("--multiview", multiview_,
              "Average ten views of each image; by default as the run did");
    flags.add("--json", json_, "Print one JSON object");
    declare_plugins(flags, plugins_);
    declare_compute(flags, compute_);
  }

  // The run's own settings decide which samples are held out.
  TrainOptions options_for(const checkpoint::Checkpoint& saved) const {
    TrainOptions options;
    for (const Setting& setting : settings_of(options)) setting.read_from(saved.settings);
    if (!data_.empty()) options.data = data_;
    if (!test_range_.empty()) options.test_range = test_range_;
    if (batch_size_ != 0) options.batch_size = batch_size_;
    if (options.data.empty()) throw InputError("--data is required; see `fastnet eval --help`");
    validate(options);
    return options;
  }

  void run() override {
    const checkpoint::Loaded loaded = checkpoint::load(run_);
    const TrainOptions options = options_for(loaded.checkpoint);
    const evaluation::LoadedModel model(loaded, compute_, plugins_);
    data::DataSet data = training::open_training_data(options);
    data::DamageLog damage(data, options.damage_limit());
    data::match_classes(data, loaded.checkpoint.classes);
    if (data.test.size == 0) throw InputError(options.data + ": has no test samples");

    evaluation::Evaluator evaluator = model.evaluator(
        data.test, static_cast<int>(options.batch_size), multiview_.value_or(options.multiview));
    const evaluation::Metrics scores = evaluator.score([] { return true; }).value();
    for (const data::Skipped& skipped : evaluator.skipped()) {
      if (const auto sentence = damage.add(data.test, skipped.id)) log::warn("{}", *sentence);
    }
    print(scores, loaded.checkpoint.step);
  }

  void print(const evaluation::Metrics& scores, int64_t step) const {
    if (!json_) {
      return fmt::print("step {}: {} on {} samples\n", step, scores.summary(), scores.samples());
    }
    checkpoint::Record record;
    scores.write_to(record);
    fmt::print("{}\n", record.set("samples", scores.samples()).json());
  }

  std::string run_;
  std::string data_;
  std::string test_range_;
  int64_t batch_size_ = 0;
  std::optional<bool> multiview_;
  bool json_ = false;
  std::vector<std::string> plugins_;
  ComputeOptions compute_;
};

const Registration<Eval> kEval("eval", "Score a checkpoint on the test split");

}  // namespace
}  // namespace fastnet::tools
