#pragma once

#include <map>
#include <optional>
#include <string>

#include "fastnet/eval/metrics.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {

// Sums up the steps since the last report, for the log, the progress bar and metrics.jsonl.
class MetricsLogger {
 public:
  struct Steps {
    int64_t per_epoch = 1;
    int64_t planned = 0;
    int64_t first = 0;  // of this launch
    int64_t last = 0;
  };

  MetricsLogger(const Network& network, Steps steps, Device& device);

  void start();  // starts the clock, once the workers are ready
  void add(const StepResult& result);
  double seconds_since_report() const;
  // Redraws the progress bar now and then, if there is a terminal.
  void show_progress(int64_t step);
  // Logs a line, and returns the object for metrics.jsonl. Then it starts afresh.
  checkpoint::Record report(int64_t step, const std::optional<evaluation::Metrics>& test,
                            std::optional<double> learning_rate = {});

 private:
  struct Sums {
    int64_t steps = 0;
    int64_t staleness = 0;
    int64_t max_staleness = 0;
    double gradient_norm = 0;
    double data_wait_seconds = 0;
  };
  struct Worker {
    int64_t steps = 0;
    int64_t staleness = 0;
    cluster::MemoryUse memory;
  };

  double epoch(int64_t step) const;
  double images_per_second() const;
  std::string time_left(int64_t step) const;
  void write_workers(checkpoint::Record& record) const;
  void log_training(int64_t step, std::optional<double> learning_rate);

  Steps steps_;
  Device& device_;

  bool on_terminal_;
  double started_at_ = 0;
  double reported_at_ = 0;
  double stepped_at_ = 0;
  double drawn_at_ = 0;
  bool warned_of_data_ = false;
  evaluation::Metrics scores_;
  Sums sums_;
  std::map<int, Worker> workers_;  // by rank
};

}  // namespace fastnet::training
