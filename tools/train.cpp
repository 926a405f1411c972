#include "fastnet/train.h"

#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <filesystem>

#include "fastnet/commands/extract_features.h"
#include "fastnet/core/error.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/runtime/process.h"
#include "tools/command.h"
#include "tools/original_flags.h"
#include "tools/train_flags.h"

namespace fastnet::tools {
namespace {

void print_text(const Outcome& outcome) {
  if (outcome.nothing_was_left) fmt::print("nothing was left to do; the run had already ");
  fmt::print("{} after {} steps and {} samples\n", outcome.status, outcome.steps, outcome.samples);
  if (outcome.test_accuracy) fmt::print("test accuracy {:.2f}%\n", 100 * *outcome.test_accuracy);
}

bool same_folder(const std::string& one, const std::string& other) {
  std::error_code missing;
  return one == other || std::filesystem::equivalent(one, other, missing);
}

class Train : public Command {
  void declare(Flags& flags) override {
    flags_ = flags;
    flags.add("NET.cfg", options_.network.path, "The network");
    flags.add("--checkpoint-dir", options_.checkpoint_dir,
              "The run's directory; if it holds a checkpoint, the run resumes");
    flags.add("--resume", resume_, "Carry on with this run, with the settings that it saved");
    flags.add("--json", json_, "Print the outcome as one JSON object");
    declare_training(flags, options_);
    original_.declare(flags);
  }

  bool is_job() const override { return true; }

  launch::JobShape job_shape() override {
    settle_options();
    return shape_of(options_);
  }

  void settle_options() {
    note_omitted(flags_.value(), options_);
    original_.translate(flags_.value(), options_);
    if (!resume_.empty()) {
      if (!options_.checkpoint_dir.empty() && !same_folder(options_.checkpoint_dir, resume_)) {
        throw InputError("--resume and --checkpoint-dir name different runs; pass only one");
      }
      options_.checkpoint_dir = resume_;
      options_.must_resume = true;
    }
    if (options_.network.path.empty() && options_.checkpoint_dir.empty()) {
      throw InputError("name a NET.cfg, or a run to --resume; see `fastnet train --help`");
    }
  }

  void run() override {
    settle_options();
    if (!original_.output_dir().empty()) check_features_folder(original_.output_dir());
    stop_on_signal(SIGINT, true);
    stop_on_signal(SIGTERM, true);
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) stop_on_signal(SIGHUP, false);  // but for nohup
    std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends the `tee` that reads the log
    const std::optional<Outcome> outcome = train(options_);
    const std::string& features = original_.output_dir();
    if (!features.empty()) dist::mpi::extend_finish(HUGE_VAL);  // a pass over all the data
    if (!outcome) return;
    if (!features.empty() && stop_signal() == 0) write_features(options_, features);
    json_ ? fmt::print("{}\n", outcome->record().json()) : print_text(*outcome);
  }

  std::optional<Flags> flags_;
  TrainOptions options_;
  OriginalFlags original_;
  std::string resume_;
  bool json_ = false;
};

const Registration<Train> kTrain("train", "Train a network, alone or under mpirun");

}  // namespace
}  // namespace fastnet::tools
