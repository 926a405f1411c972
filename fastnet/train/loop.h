#pragma once

// The training loop as rank 0 sees it, with or without workers. Its caller decides when to test,
// save, measure and stop, so `train` and `bench` run the very same steps.

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/train/crew.h"
#include "fastnet/train/plan.h"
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
  size_t master_bytes = 0;  // moved in both directions
};

// Every worker is dead or silent. The weights are sound, so they are worth saving.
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
  // A place for Optimizer::publish() to write a working copy for testing. It never moves.
  virtual void* test_weights() = 0;
  // Times each op of a step alone, the update included. Spoils the weights.
  virtual std::vector<TaskProfile> profile() = 0;
};

// What a loop works with. All of it must outlive the loop.
struct LoopSetup {
  const Plan& plan;
  Crew& crew;
  const CompileOptions& compile;
  optim::Optimizer& optimizer;  // with the weights in place
  dist::Ledger ledger;
  int64_t last_step = 0;
  std::function<void(const StepResult&)> report;

  dist::Server make_server() const;
};

// The precision and passes for the whole job.
CompileOptions job_compile_options(const Plan& plan, const Crew& crew);
optim::Optimizer make_optimizer(const Plan& plan, const Crew& crew, Precision precision);
// Blocks.
void upload(Device& device, float* to, const std::vector<float>& values);

// How many buckets suit these ranks, given the size of a working copy.
int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, dist::Transport transport);
// Where each bucket lies in a working copy or a gradient.
std::vector<dist::ByteRange> byte_ranges(const ParamLayout& params,
                                         const std::vector<Bucket>& buckets, Precision precision);

std::unique_ptr<Loop> make_loop(const LoopSetup& setup);
std::unique_ptr<Loop> make_lone_loop(const LoopSetup& setup);
std::unique_ptr<Loop> make_master_loop(const LoopSetup& setup);
// The other side of a master loop. It ends only by throwing.
void run_worker(Uplink& uplink, const TrainOptions& own);

}  // namespace fastnet
