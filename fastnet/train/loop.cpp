#include "fastnet/train/loop.h"

#include <algorithm>

#include "fastnet/train/uplink.h"

namespace fastnet {

dist::Server LoopSetup::make_server() const {
  return {{.workers = plan.gradient_streams(),
           .last_step = last_step,
           .max_staleness = plan.options.max_staleness,
           .lookahead = data::Feeder::kLookahead},
          ledger};
}

CompileOptions job_compile_options(const Plan& plan, const Crew& crew) {
  ComputeOptions options = plan.options.job.compute;
  const auto on_cpu = [](const dist::RankInfo& rank) {
    return !rank.host.empty() && !rank.on_gpu();
  };
  if (options.precision == "auto" && std::ranges::any_of(crew.ranks(), on_cpu)) {
    options.precision = "fp32";
  }
  return compile_options(options, crew.backend());
}

std::unique_ptr<Loop> make_loop(const LoopSetup& setup) {
  if (setup.plan.sync()) return make_sync_loop(setup);
  return setup.crew.size() == 1 ? make_lone_loop(setup) : make_master_loop(setup);
}

void follow(Uplink& uplink, const TrainOptions& own) {
  const Plan plan = decode_plan(uplink.next().body, own);
  if (plan.sync()) return run_sync_rank(uplink, plan);
  dist::mpi::rank() < plan.masters() ? run_keeper(uplink, plan) : run_worker(uplink, plan);
}

}  // namespace fastnet
