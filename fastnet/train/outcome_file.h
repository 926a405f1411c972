#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/train.h"

namespace fastnet::training {

// Keeps outcome.json true, whatever happens to the launch: it is written before each thing that a
// kill might cut short. Any thread may use it.
class OutcomeFile {
 public:
  // Says `running`, with the totals of earlier launches.
  explicit OutcomeFile(checkpoint::RunDirectory& directory);

  void write(const Outcome& outcome);
  // Brings the totals up to a checkpoint that has just been written, and keeps the status.
  void note_saved(const Outcome& totals);
  // These two only warn if the file cannot be written, so that the first error is the one reported.
  void set_status(const std::string& status, const std::string& reason);
  void fail(const std::exception& error, const std::optional<Outcome>& totals);

 private:
  void write_or_warn();

  std::mutex mutex_;
  checkpoint::RunDirectory& directory_;
  std::optional<checkpoint::Record> earlier_;
  checkpoint::Record record_;
};

}  // namespace fastnet::training
