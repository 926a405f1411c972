#include "fastnet/train/loop.h"

#include <algorithm>

namespace fastnet {

dist::Server LoopSetup::make_server() const {
  return {{.workers = std::max(1, crew.size()),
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

optim::Optimizer make_optimizer(const Plan& plan, const Crew& crew, Precision precision) {
  const int workers = std::max(1, crew.size());
  const optim::Policy policy = optim::choose_policy(plan.options.policy, workers);
  return {crew.backend(), plan.network.params(), precision, policy, workers, plan.planned_steps()};
}

void upload(Device& device, float* to, const std::vector<float>& values) {
  device.main_queue().copy(to, values.data(), values.size() * sizeof(float));
  device.main_queue().synchronize();
}

int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, dist::Transport transport) {
  constexpr size_t kLargeBytes = size_t{16} << 20;
  constexpr int kOverlapping = 4;
  const dist::RankInfo& master = ranks.front();
  if (bytes < kLargeBytes || !master.on_gpu()) return 1;
  // A lone rank overlaps the update of the large late layers with the next forward pass.
  if (ranks.size() == 1) return 2;
  // Processes take turns on a GPU and pay for every turn, so there is nothing to overlap.
  const bool one_gpu = std::ranges::all_of(
      ranks, [&master](const dist::RankInfo& rank) { return rank.shares_device_with(master); });
  return one_gpu && transport != dist::Transport::host ? 1 : kOverlapping;
}

std::vector<dist::ByteRange> byte_ranges(const ParamLayout& params,
                                         const std::vector<Bucket>& buckets, Precision precision) {
  std::vector<dist::ByteRange> ranges;
  for (const Bucket& bucket : buckets) {
    const size_t begin = params.byte_offset(bucket.begin, storage_type(precision));
    ranges.push_back({begin, params.byte_offset(bucket.end, storage_type(precision)) - begin});
  }
  return ranges;
}

std::unique_ptr<Loop> make_loop(const LoopSetup& setup) {
  return setup.crew.size() == 0 ? make_lone_loop(setup) : make_master_loop(setup);
}

}  // namespace fastnet
