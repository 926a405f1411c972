#pragma once

#include <exception>
#include <map>
#include <memory>
#include <optional>

#include "fastnet/data/damage_log.h"
#include "fastnet/eval/evaluator.h"
#include "fastnet/report/tensorboard.h"
#include "fastnet/train.h"
#include "fastnet/train/checkpointer.h"
#include "fastnet/train/metrics_logger.h"
#include "fastnet/train/moving_average.h"
#include "fastnet/train/outcome_file.h"
#include "fastnet/train/resume.h"

namespace fastnet::training {

// One launch of a run, on rank 0. It drives the strategy, and tests, reports and saves between
// steps.
class Trainer {
 public:
  // Takes all the memory that the run will need.
  Trainer(cluster::Coordinator& coordinator, Backend& backend, Start start,
          checkpoint::RunDirectory& directory, std::shared_ptr<OutcomeFile> outcome_file = {});

  // Returns once the last step, or a request to stop, has been reached and saved. After a fault it
  // saves what is sound, and throws.
  void run();
  Outcome outcome() const;

 private:
  int64_t step() const { return strategy_->step(); }
  bool due(int64_t every) const;
  bool interrupted();
  void log_plan() const;
  void take_steps();
  void after_step();
  void finish();
  void record(const StepResult& result);
  void note_damage(const data::Split& split, int64_t id, std::set<int64_t>& ids);
  std::optional<evaluation::Metrics> test();
  void report(const std::optional<evaluation::Metrics>& test_scores);

  // In trainer_saving.cpp.
  void save_if_due();
  void save();
  void finish_saving();
  void save_after(const Error& fault);
  std::string return_to_sound_checkpoint();

  cluster::Coordinator& coordinator_;
  checkpoint::RunDirectory& directory_;
  std::shared_ptr<OutcomeFile> outcome_file_;
  JobSpec spec_;
  Progress progress_;
  int64_t last_step_;
  int64_t saved_step_;
  int64_t reported_step_;
  int64_t previous_step_ = 0;  // before the latest advance, which may have taken several
  double stop_at_;             // by dist::now_seconds()
  std::string stop_reason_;
  std::exception_ptr fault_;  // found in a step's results, and thrown once no step is in flight
  bool nothing_was_left_ = false;
  bool save_due_ = false;
  double saved_at_ = dist::now_seconds();
  std::vector<float> first_weights_;  // of a new run, until it has a checkpoint to go back to
  int64_t first_saved_step_ = INT64_MAX;
  std::map<int, int> rejected_in_a_row_;  // by rank
  data::DamageLog damage_;
  CompileOptions compile_;
  Parameters parameters_;
  std::unique_ptr<Strategy> strategy_;
  std::optional<AveragedWeights> average_;  // which tests then use
  std::optional<evaluation::Evaluator> evaluator_;
  MetricsLogger logger_;
  Checkpointer checkpointer_;
  report::EventLog events_;
};

}  // namespace fastnet::training
