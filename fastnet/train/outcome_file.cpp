#include "fastnet/train/outcome_file.h"

#include "fastnet/checkpoint/outcome.h"
#include "fastnet/core/error.h"
#include "fastnet/core/failure.h"
#include "fastnet/core/log.h"

namespace fastnet::training {

using checkpoint::with_status;

OutcomeFile::OutcomeFile(checkpoint::RunDirectory& directory)
    : directory_(directory),
      earlier_(checkpoint::read_outcome(directory.path())),
      record_(with_status(earlier_.value_or(Outcome().record()), "running", "")) {
  directory_.write_outcome(record_);
}

void OutcomeFile::write(const Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  record_ = outcome.record();
  directory_.write_outcome(record_);
}

void OutcomeFile::note_saved(const Outcome& totals) {
  const std::lock_guard lock(mutex_);
  record_ = with_status(totals.record(), record_.text("status"),
                        record_.has("reason") ? record_.text("reason") : "");
  directory_.write_outcome(record_);
}

void OutcomeFile::set_status(const std::string& status, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  record_ = with_status(record_, status, reason);
  write_or_warn();
}

void OutcomeFile::fail(const std::exception& error, const std::optional<Outcome>& totals) {
  const std::lock_guard lock(mutex_);
  // A launch that is refused has changed nothing, so the last one's outcome still holds.
  const bool refused = !totals && dynamic_cast<const InputError*>(&error) != nullptr;
  record_ = refused && earlier_
                ? *earlier_
                : with_status(totals ? totals->record() : record_, "failed", explain(error));
  write_or_warn();
}

void OutcomeFile::write_or_warn() {
  try {
    directory_.write_outcome(record_);
  } catch (const Error& unwritten) {
    log::warn("{}", unwritten.what());
  }
}

}  // namespace fastnet::training
