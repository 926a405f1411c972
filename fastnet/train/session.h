#pragma once

#include <map>
#include <memory>
#include <optional>

#include "fastnet/data/damage_log.h"
#include "fastnet/report/tensorboard.h"
#include "fastnet/train/meter.h"
#include "fastnet/train/saver.h"
#include "fastnet/train/start.h"
#include "fastnet/train/tester.h"
#include "fastnet/train/train.h"

namespace fastnet {

// One launch of a run, on rank 0. It drives the loop, and tests, reports and saves between steps.
class Session {
 public:
  // Takes all the memory that the run will need.
  Session(Crew& crew, Start start, checkpoint::RunDirectory& directory);

  // Returns once the last step, or a request to stop, has been reached and saved.
  void run();
  Outcome outcome() const;

 private:
  int64_t step() const { return loop_->server().step(); }
  bool due(int64_t every) const;
  bool interrupted();
  void log_plan() const;
  void take_steps();
  void after_step();
  void record(const StepResult& result);
  void note_damage(const data::Split& split, int64_t id, std::set<int64_t>& ids);
  std::optional<Scores> test();
  void report(const std::optional<Scores>& test_scores);
  void save();
  void finish_saving();

  Crew& crew_;
  checkpoint::RunDirectory& directory_;
  Plan plan_;
  Progress progress_;
  int64_t last_step_;
  int64_t saved_step_;
  int64_t reported_step_;
  double stop_at_;  // by dist::now_seconds()
  std::string stop_reason_;
  std::map<int, int> rejected_in_a_row_;  // by rank
  data::DamageLog damage_;
  CompileOptions compile_;
  Parameters parameters_;
  std::unique_ptr<Loop> loop_;
  std::optional<Tester> tester_;
  Meter meter_;
  Saver saver_;
  report::EventLog events_;
};

}  // namespace fastnet
