#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fastnet/checkpoint/record.h"
#include "fastnet/core/file.h"

namespace fastnet::report {

// Writes one launch's metrics as a TensorBoard event file in the run's directory.
class EventLog {
 public:
  // The launch starts from `step`. TensorBoard is told to forget what earlier ones logged past it.
  EventLog(std::string run, int64_t step) : run_(std::move(run)), first_step_(step) {}

  // Takes an object of metrics.jsonl. The first call makes the file. Throws if writing fails.
  void add(const checkpoint::Record& metrics);

 private:
  std::string run_;
  int64_t first_step_;
  std::optional<File> file_;
};

}  // namespace fastnet::report
