#include "fastnet/train.h"

#include "fastnet/cluster/job.h"
#include "fastnet/cluster/topology.h"
#include "fastnet/config/layout.h"
#include "fastnet/core/file.h"
#include "fastnet/train/trainer.h"

namespace fastnet {
namespace {

// Keeps outcome.json true, whatever happens to the launch.
class Verdict {
 public:
  explicit Verdict(checkpoint::RunDirectory& directory)
      : directory_(directory), path_(directory.path() + "/outcome.json") {
    constexpr uint64_t kMaxBytes = 1 << 24;
    if (is_file(path_)) earlier_ = read_file(path_, kMaxBytes);
    directory_.write_outcome(outcome_.record());
  }

  void running(const Outcome& outcome) {
    outcome_ = outcome;
    outcome_.status = "running";
    directory_.write_outcome(outcome_.record());
  }

  void fail(const std::exception& error, const std::optional<training::Trainer>& trainer) {
    // A launch that is refused has changed nothing, so the last one's verdict still holds.
    const bool refused = !trainer && dynamic_cast<const InputError*>(&error) != nullptr;
    if (trainer) outcome_ = trainer->outcome();
    outcome_.status = "failed";
    outcome_.reason = error.what();
    try {
      if (refused && !earlier_.empty()) return replace_file(path_, earlier_);
      directory_.write_outcome(outcome_.record());
    } catch (const Error& unwritten) {
      log::warn("{}", unwritten.what());
    }
  }

 private:
  checkpoint::RunDirectory& directory_;
  std::string path_;
  std::string earlier_;
  Outcome outcome_;
};

bool may_start_afresh(const TrainOptions& options) {
  return !options.must_resume && !(options.network.path.empty() && options.init_from.empty());
}

[[noreturn]] void refuse_to_resume(const std::string& path) {
  if (!is_directory(path))
    throw InputError(path + ": there is no such run to resume; check the path");
  checkpoint::refuse_one_checkpoint(path);
  throw InputError(path +
                   ": holds no checkpoint to resume; check the path, or start a run with "
                   "`fastnet train NET.cfg --data D --checkpoint-dir RUN`");
}

training::Start find_start(const TrainOptions& asked, checkpoint::RunDirectory& directory) {
  std::optional<checkpoint::Loaded> loaded = directory.resume();
  if (!loaded) {
    if (may_start_afresh(asked)) return training::start_afresh(asked);
    refuse_to_resume(asked.checkpoint_dir);
  }
  for (const std::string& warning : loaded->warnings) log::warn("{}", warning);
  const TrainOptions options = training::inherit_settings(asked, *loaded);

  directory.set_keep(static_cast<int>(options.keep));
  return training::start_from(std::move(*loaded), options);
}

Outcome lead(cluster::Coordinator& coordinator, const TrainOptions& options) {
  if (!may_start_afresh(options) && !checkpoint::was_ever_run(options.checkpoint_dir)) {
    refuse_to_resume(options.checkpoint_dir);
  }
  checkpoint::RunDirectory directory(options.checkpoint_dir, static_cast<int>(options.keep));
  Verdict verdict(directory);
  std::optional<training::Trainer> trainer;
  try {
    training::Start start = find_start(options, directory);
    log_remarks(start.spec.network);
    cluster::log_placement(coordinator.ranks());
    training::choose_layout(start.spec, coordinator.ranks());
    coordinator.set_node_masters(start.spec.node_masters);
    Backend& backend = coordinator.assign_roles(start.spec.first_worker());
    trainer.emplace(coordinator, backend, std::move(start), directory);
    verdict.running(trainer->outcome());
    trainer->run();
  } catch (const std::exception& error) {
    verdict.fail(error, trainer);
    throw;
  }
  Outcome outcome = trainer->outcome();
  directory.write_outcome(outcome.record());
  return outcome;
}

}  // namespace

checkpoint::Record Outcome::record() const {
  checkpoint::Record result;
  result.set("status", status)
      .set("steps", steps)
      .set("updates", updates)
      .set("samples", samples)
      .set("test_accuracy", evaluation::or_null(test_accuracy))
      .set("workers", workers)
      .set("workers_lost", workers_lost)
      .set("images_skipped", images_skipped)
      .set("updates_rejected", updates_rejected)
      .set("gradients_discarded", gradients_discarded)
      .set("transport", transport);
  if (!reason.empty()) result.set("reason", reason);
  return result;
}

std::optional<Outcome> train(const TrainOptions& options) {
  validate(options);
  if (options.checkpoint_dir.empty()) {
    throw InputError("--checkpoint-dir is required; see `fastnet train --help`");
  }
  std::optional<Outcome> outcome;
  cluster::run_job(
      options.job, [&](cluster::Coordinator& coordinator) { outcome = lead(coordinator, options); },
      [&](cluster::Client& client) { training::follow(client, options); });
  return outcome;
}

}  // namespace fastnet
