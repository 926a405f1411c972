#include "fastnet/strategy/all_reduce_choice.h"

#include <algorithm>

#include "fastnet/core/log.h"
#include "fastnet/cuda/runtime/nccl.h"
#include "fastnet/dist/all_reduce.h"
#include "fastnet/strategy/buckets.h"

namespace fastnet::training {

auto fields(cluster::Codec /*codec*/, cluster::Is<AllReduceChoice> auto& m) {
  return std::tie(m.buckets, m.nccl_id);
}

namespace {

constexpr cluster::MessageType<std::string> kNcclObstacle{dist::Kind::nccl_obstacle,
                                                          "NCCL obstacle"};
constexpr cluster::MessageType<AllReduceChoice> kChoice{dist::Kind::all_reduce_choice,
                                                        "all-reduce choice"};

std::string own_nccl_obstacle(const Device& device) {
  return device.is_gpu() ? cuda::nccl_obstacle() : "it has no GPU";
}

// Why these ranks cannot use NCCL, or nothing.
std::string nccl_obstacle(cluster::Coordinator& coordinator, const Device& device) {
  std::string why = own_nccl_obstacle(device);
  coordinator.gather(cluster::rank_range(1, coordinator.size()), kNcclObstacle,
                     [&why](int rank, const std::string& obstacle) {
                       if (!obstacle.empty()) why = fmt::format("rank {}: {}", rank, obstacle);
                     });
  for (const dist::RankInfo& rank : coordinator.ranks()) {
    const auto same = [&rank](const auto& other) { return other.shares_device_with(rank); };
    if (!rank.on_gpu() || std::ranges::count_if(coordinator.ranks(), same) > 1) {
      return "not every rank has a GPU of its own";
    }
  }
  return why;
}

}  // namespace

Replica::MakeAllReduce AllReduceChoice::factory(Device& device, const ParamLayout& params,
                                                Precision precision,
                                                const cuda::NcclPatience& patience) const {
  return [id = nccl_id, patience, &device, &params,
          type = storage_type(precision)](void* gradient) {
    return id.empty()
               ? dist::make_mpi_all_reduce(device, params, type, gradient)
               : cuda::make_nccl_all_reduce(device, params, type, gradient,
                                            {id, dist::mpi::rank(), dist::mpi::size(), patience});
  };
}

AllReduceChoice choose_all_reduce(cluster::Coordinator& coordinator, const Device& device,
                                  const JobSpec& spec, Precision precision) {
  const std::string why_not = nccl_obstacle(coordinator, device);
  const bool nccl = why_not.empty() && spec.options.transport != "host";
  if (!why_not.empty() && coordinator.ranks()[0].on_gpu()) {
    log::warn("NCCL is not used: {}", why_not);
  }
  const dist::Transport like = nccl ? dist::Transport::device : dist::Transport::host;
  AllReduceChoice choice{bucket_count(spec, precision, coordinator.ranks(), like),
                         nccl ? cuda::make_nccl_id() : ""};
  coordinator.broadcast(kChoice, choice);
  return choice;
}

AllReduceChoice choose_all_reduce(cluster::Client& client) {
  client.send(kNcclObstacle, own_nccl_obstacle(client.backend().device()));
  return client.receive(kChoice);
}

cuda::NcclPatience patience_of(cluster::Coordinator& coordinator) {
  const auto wait = [&coordinator](const std::function<bool()>& done) {
    const auto done_or_lost = [&] {
      for (int rank = 1; rank < coordinator.size(); ++rank) {
        if (coordinator[rank].gone) throw dist::PeerLost(fmt::format("rank {} is lost", rank));
      }
      return done();
    };
    coordinator.wait_until(done_or_lost, "ncclCommInitRank");
  };
  return {wait, coordinator.deadlines().worker};
}

// Rank 0 gives up first, so that it is the one to say why.
cuda::NcclPatience patience_of(cluster::Client& client, const JobSpec& spec) {
  return {[&client](const std::function<bool()>& done) { client.wait_unless_shut_down(done); },
          spec.options.job.deadlines.worker + spec.options.job.deadlines.master};
}

}  // namespace fastnet::training
