#include "fastnet/strategy/strategy.h"

#include <algorithm>

#include "fastnet/cluster/client.h"

namespace fastnet::training {

CompileOptions job_compile_options(ComputeOptions options, std::span<const dist::RankInfo> ranks,
                                   Backend& backend) {
  const auto on_cpu = [](const dist::RankInfo& rank) {
    return !rank.host.empty() && !rank.on_gpu();
  };
  if (options.precision == "auto" && std::ranges::any_of(ranks, on_cpu)) options.precision = "fp32";
  return compile_options(options, backend);
}

std::unique_ptr<Strategy> make_strategy(const StrategySetup& setup) {
  const bool data_parallel = setup.spec.sync() || setup.coordinator.size() == 1;
  if (setup.spec.per_node()) return make_node_leader(setup);
  return data_parallel ? make_data_parallel(setup) : make_master(setup);
}

JobOptions job_for(const TrainOptions& options) {
  JobOptions job = options.job;
  // A resumed run may take its data from the checkpoint, which no rank has read yet.
  job.may_stream_jpeg =
      options.gpu_loading != "off" &&
      (options.data.empty() ? !options.checkpoint_dir.empty() : data::may_hold_jpeg(options.data));
  return job;
}

void follow(cluster::Client& client, const TrainOptions& own) {
  const JobSpec spec = decode_job_spec(client.receive(cluster::kJobSpec), own);
  if (spec.sync()) return run_replica(client, spec);
  if (!spec.is_master(dist::mpi::rank())) return run_worker(client, spec);
  spec.per_node() ? run_node_master(client, spec) : run_shard_server(client, spec);
}

}  // namespace fastnet::training
