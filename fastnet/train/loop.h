#pragma once

// The training loop as rank 0 sees it, with or without workers. Its caller decides when to test,
// save, measure and stop, so `train` and `bench` run the very same steps.

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fastnet/train/parameters.h"
#include "fastnet/train/protocol.h"

namespace fastnet {

struct StepResult {
  int rank = 0;      // that computed the gradient
  int64_t step = 0;  // the run's steps, this one included
  int64_t staleness = 0;
  Trailer trailer;

  // A gradient that is not finite uses up its step, but changes nothing.
  bool applied() const { return std::isfinite(trailer.report.squared_norm); }
};

struct LoopFacts {
  std::string transport = "none";
  int buckets = 1;
  int workers_lost = 0;  // dead, or silent until now
  int64_t gradients_discarded = 0;
  std::vector<Receipt> masters;  // what each has moved and holds
};

// Too few workers are left. The weights are sound, so they are worth saving.
class NoWorkers : public Error {
 public:
  using Error::Error;
};

class Loop {
 public:
  virtual ~Loop() = default;

  // Takes one step, or none if no gradient has come. Its result may be reported later.
  virtual void advance() = 0;
  // Blocks until every step so far is reported and its update is done.
  virtual void settle() = 0;

  virtual const dist::Server& server() const = 0;
  virtual LoopFacts facts() const = 0;
  // Call it once, to learn where tests find the whole working copy.
  virtual const void* test_weights() = 0;
  // Brings that up to date, after settle().
  virtual void refresh_test_weights() {}
  // Times each op of a step alone, the update included. Spoils the weights.
  virtual std::vector<TaskProfile> profile() {
    throw InputError("--profile times the ops of one rank; drop mpirun and --mode sync");
  }
};

// What a loop works with. All of it must outlive the loop.
struct LoopSetup {
  const Plan& plan;
  Crew& crew;
  const CompileOptions& compile;
  Parameters& parameters;  // that have begun
  dist::Ledger ledger;
  int64_t last_step = 0;
  std::function<void(const StepResult&)> report;

  dist::Server make_server() const;
};

// The precision and passes for the whole job.
CompileOptions job_compile_options(const Plan& plan, const Crew& crew);
std::unique_ptr<Loop> make_loop(const LoopSetup& setup);
std::unique_ptr<Loop> make_lone_loop(const LoopSetup& setup);
std::unique_ptr<Loop> make_master_loop(const LoopSetup& setup);
std::unique_ptr<Loop> make_sync_loop(const LoopSetup& setup);

// What the other ranks do meanwhile. These end only by throwing.
void follow(Uplink& uplink, const TrainOptions& own);
void run_worker(Uplink& uplink, const Plan& plan);
void run_sync_rank(Uplink& uplink, const Plan& plan);

}  // namespace fastnet
