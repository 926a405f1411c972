#include "fastnet/train.h"

#include <filesystem>

#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/cluster/job.h"
#include "fastnet/cluster/supervision.h"
#include "fastnet/cluster/topology.h"
#include "fastnet/config/layout.h"
#include "fastnet/core/file.h"
#include "fastnet/runtime/process.h"
#include "fastnet/train/trainer.h"

namespace fastnet {
namespace {

using cluster::Notice;

checkpoint::LockClaim lock_claim() {
  const auto supervision =
      cluster::Supervision::from_environment().value_or(cluster::Supervision());
  return {.launch = supervision.launch, .attempt = supervision.attempt, .cancelled = [] {
            return stop_signal() != 0;
          }};
}

// A run that has moved to another host must find its checkpoints there.
void check_directory_is_shared(const std::string& path) {
  const auto supervision = cluster::Supervision::from_environment();
  if (!supervision || !supervision->has_checkpoint) return;
  if (is_directory(path) && !checkpoint::list_steps(path).empty()) return;
  throw InputError(fmt::format(
      "{}: has none of the run's checkpoints on {}, so the run cannot go on there; keep it on a "
      "file system that the hosts share",
      path, describe_process().host));
}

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
  check_directory_is_shared(options.checkpoint_dir);
  if (!may_start_afresh(options) && !checkpoint::was_ever_run(options.checkpoint_dir)) {
    refuse_to_resume(options.checkpoint_dir);
  }
  checkpoint::RunDirectory directory(options.checkpoint_dir, static_cast<int>(options.keep),
                                     lock_claim());
  cluster::notify(Notice::Kind::directory, 0, std::filesystem::absolute(directory.path()));
  const auto outcome_file = std::make_shared<training::OutcomeFile>(directory);
  std::optional<training::Trainer> trainer;
  try {
    training::Start start = find_start(options, directory);
    log_remarks(start.spec.network);
    cluster::log_placement(coordinator.ranks());
    training::choose_layout(start.spec, coordinator.ranks());
    coordinator.set_node_masters(start.spec.node_masters);
    Backend& backend = coordinator.assign_roles(start.spec.first_worker());
    trainer.emplace(coordinator, backend, std::move(start), directory, outcome_file);
    trainer->run();
  } catch (const std::exception& error) {
    outcome_file->fail(error, trainer ? std::optional(trainer->outcome()) : std::nullopt);
    throw;
  }
  Outcome outcome = trainer->outcome();
  outcome_file->write(outcome);
  cluster::notify(Notice::Kind::outcome, stop_signal(), outcome.status);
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
  const StopScope stop_scope;
  std::optional<Outcome> outcome;
  cluster::run_job(
      training::job_for(options),
      [&](cluster::Coordinator& coordinator) { outcome = lead(coordinator, options); },
      [&](cluster::Client& client) { training::follow(client, options); });
  return outcome;
}

}  // namespace fastnet
