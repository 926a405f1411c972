#pragma once

// How gradients become updates, as rank 0 sees it: data parallelism, or a parameter server. The
// caller decides when to test, save, measure and stop, so `train` and `bench` run the same steps.

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fastnet/cluster/messages.h"
#include "fastnet/strategy/parameters.h"

namespace fastnet::training {

struct StepResult {
  int rank = 0;      // that computed the gradient
  int64_t step = 0;  // the run's steps, this one included
  int64_t staleness = 0;
  cluster::StepStats stats;
  int64_t steps = 1;  // more if the worker has accumulated

  // A gradient that is not finite uses up its step, but changes nothing.
  bool applied() const { return std::isfinite(stats.report.squared_norm); }
};

struct StrategyStats {
  std::string transport = "none";
  int buckets = 1;
  int workers_lost = 0;  // dead, or silent until now
  int64_t gradients_discarded = 0;
  std::vector<ShardAck> masters;  // what each has moved and holds
};

// Too few workers are left. The weights are sound, so they are worth saving.
class NoWorkers : public dist::PeerLost {
 public:
  using PeerLost::PeerLost;
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  // Takes one step, or none if no gradient has come. Its result may be reported later.
  virtual void advance() = 0;
  // Blocks until every step so far is reported and its update is done.
  virtual void synchronize() = 0;
  virtual int64_t step() const = 0;
  virtual dist::Ledger ledger() const = 0;

  virtual const dist::Server* server() const { return nullptr; }  // if there is a parameter server
  virtual StrategyStats stats() const = 0;

  // Call it once, to learn where tests find the whole working copy.
  virtual const void* test_weights() = 0;
  // Brings that up to date, after synchronize().
  virtual void refresh_test_weights() {}

  // Times each op of a step alone, the update included. Spoils the weights.
  virtual std::vector<TaskProfile> profile() {
    throw InputError("--profile times the ops of one rank; drop mpirun and --mode sync");
  }
};

// What a strategy works with. All of it must outlive the strategy.
struct StrategySetup {
  const JobSpec& spec;
  cluster::Coordinator& coordinator;
  Backend& backend;
  const CompileOptions& compile;
  Parameters& parameters;  // that have begun
  dist::Ledger ledger;
  int64_t last_step = 0;
  std::function<void(const StepResult&)> report;
};

// The job's own options, and what follows for it from the others.
JobOptions job_for(const TrainOptions& options);

// The precision and passes for the whole job.
CompileOptions job_compile_options(ComputeOptions options, std::span<const dist::RankInfo> ranks,
                                   Backend& backend);

std::unique_ptr<Strategy> make_strategy(const StrategySetup& setup);
std::unique_ptr<Strategy> make_data_parallel(const StrategySetup& setup);
std::unique_ptr<Strategy> make_master(const StrategySetup& setup);
std::unique_ptr<Strategy> make_node_leader(const StrategySetup& setup);

// What the other ranks do meanwhile. These end only by throwing.
void follow(cluster::Client& client, const TrainOptions& own);
void run_replica(cluster::Client& client, const JobSpec& spec);
void run_node_master(cluster::Client& client, const JobSpec& spec);
void run_worker(cluster::Client& client, const JobSpec& spec);

}  // namespace fastnet::training
