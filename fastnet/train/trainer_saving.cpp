// When the trainer saves, and what it leaves behind after a fault.

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/train/trainer.h"

namespace fastnet::training {

void Trainer::save_if_due() {
  if (step() == last_step_) return;  // finish() saves it
  const TrainOptions& options = spec_.options;
  const bool overdue =
      options.save_minutes > 0 && dist::now_seconds() - saved_at_ > 60 * options.save_minutes;
  const bool is_best = progress_.is_best_at(step());
  save_due_ = save_due_ || overdue || (is_best && options.patience > 0) || due(options.save_every);
  // A save that cannot begin now slips to a later step, unless this very one is to be kept.
  if (save_due_ && (options.keep == 0 || is_best || checkpointer_.can_start(false))) save();
  if (progress_.divergence.sound_step() >= first_saved_step_) first_weights_ = std::vector<float>();
}

void Trainer::save() {
  save_due_ = false;
  if (saved_step_ == step()) return;
  strategy_->synchronize();  // which may yet lose a rank, and with it some steps
  const double held_since = dist::now_seconds();
  dist::poll_until(HUGE_VAL, [this] {
    if (checkpointer_.can_start(progress_.is_best_at(step()))) return dist::Poll::done;
    if (!dist::mpi::abandoned()) coordinator_.keep_alive();
    return dist::Poll::idle;
  });
  progress_.ledger = strategy_->ledger();
  progress_.history = parameters_.optimizer().history();
  checkpointer_.start(progress_, held_since,
                      [this, totals = outcome()] { outcome_file_->note_saved(totals); });
  saved_step_ = step();
  saved_at_ = held_since;
  first_saved_step_ = std::min(first_saved_step_, saved_step_);
}

void Trainer::finish_saving() {
  dist::poll_until(HUGE_VAL, [this] {
    if (!dist::mpi::abandoned()) coordinator_.keep_alive();
    return checkpointer_.busy() ? dist::Poll::idle : dist::Poll::done;
  });
}

// The faults of data and of other ranks leave the weights sound. Snapshots that were taken before
// any fault are.
void Trainer::save_after(const Error& fault) {
  const bool sound = dynamic_cast<const NoWorkers*>(&fault) != nullptr ||
                     dynamic_cast<const cluster::RankFailed*>(&fault) != nullptr ||
                     dynamic_cast<const InputError*>(&fault) != nullptr;
  outcome_file_->set_status("failed", fault.what());
  try {
    if (sound) save();
    finish_saving();
  } catch (const Error& second) {
    log::warn("the last steps were not saved: {}", second.what());
  }
}

std::string Trainer::return_to_sound_checkpoint() {
  try {
    finish_saving();
  } catch (const checkpoint::Diverged&) {
    checkpointer_.drop_waiting();
  }
  std::optional<int64_t> sound = directory_.return_to_sound_step();
  if (!sound && !first_weights_.empty()) {
    checkpoint::Checkpoint first =
        checkpointer_.describe({.data_fingerprint = progress_.data_fingerprint,
                                .samples_per_step = progress_.samples_per_step});
    checkpoint::append_params(first.weights, spec_.network.params(), first_weights_);
    directory_.save(first);
    sound = directory_.return_to_sound_step();
  }
  if (!sound) return "if the run has diverged, lower --rate-scale or set --clip-norm";
  // The rate may have been raised since that checkpoint.
  const checkpoint::Record saved = checkpoint::load(directory_.path()).checkpoint.settings;
  const double scale = std::min(spec_.options.policy.rate_scale,
                                saved.has("rate-scale") ? saved.real("rate-scale") : 1);
  return fmt::format(
      "the run has diverged; go on from step {}, its last sound checkpoint, with `fastnet train "
      "--resume {} --rate-scale {:.3g}`, or set --clip-norm",
      *sound, directory_.path(), std::min(scale / 10, 1.0));
}

}  // namespace fastnet::training
