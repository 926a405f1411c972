#include "fastnet/commands/doctor.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/coordinator.h"
#include "fastnet/cluster/job.h"
#include "fastnet/cluster/messages.h"
#include "fastnet/cluster/topology.h"
#include "fastnet/core/format.h"
#include "fastnet/cuda/backend.h"

namespace fastnet {
namespace {

using dist::RankInfo;
using dist::Transport;

// How many bytes to send back; 0 means that the next transport follows.
constexpr cluster::MessageType<size_t> kEcho{dist::Kind::echo, "echo"};

// The worker with the longest way to the master.
int farthest_rank(const std::vector<RankInfo>& ranks) {
  const auto distance = [&master = ranks.front()](const RankInfo& rank) {
    if (rank.host != master.host) return 2;
    return rank.shares_device_with(master) ? 0 : 1;
  };
  const auto found = std::ranges::max_element(ranks.begin() + 1, ranks.end(), {}, distance);
  return static_cast<int>(found - ranks.begin());
}

double time_round_trip(cluster::Coordinator& coordinator, cluster::Coordinator::Member& peer,
                       size_t bytes, Event& ready) {
  const double start = dist::now_seconds();
  dist::Link& link = coordinator.links()[peer.rank()];
  coordinator.send(peer.rank(), kEcho, bytes);
  link.expect({link.in().slot(), 0, bytes});
  link.send({link.out().slot(), 0, bytes}, ready);
  const auto poll = [&] {
    link.poll();
    coordinator.receive(peer.rank());
    return link.settled() || peer.gone ? dist::Poll::done : dist::Poll::transferring;
  };
  if (!dist::poll_until(coordinator.deadlines().worker, poll) || peer.gone) {
    peer.silent = true;
    throw Error(fmt::format("rank {} has not returned {} bytes", peer.rank(), bytes));
  }
  return dist::now_seconds() - start;
}

RoundTrip median_round_trip(cluster::Coordinator& coordinator, Device& device,
                            cluster::Coordinator::Member& peer, size_t bytes) {
  constexpr size_t kFewest = 3;
  constexpr size_t kMost = 200;
  constexpr double kSeconds = 0.1;
  const std::unique_ptr<Event> ready = device.make_event();
  time_round_trip(coordinator, peer, bytes, *ready);  // MPI sets up its mappings on first use
  std::vector<double> times;
  const double end = dist::now_seconds() + kSeconds;
  while (times.size() < kFewest || (times.size() < kMost && dist::now_seconds() < end)) {
    times.push_back(time_round_trip(coordinator, peer, bytes, *ready));
  }
  std::ranges::sort(times);
  return {bytes, times[times.size() / 2]};
}

TransportReport measure(cluster::Coordinator& coordinator, Device& device, int rank,
                        Transport transport, size_t max_bytes) {
  const dist::Offer offer{
      .worker = rank,
      .transport = transport,
      .weights_bytes = max_bytes,
      .gradient_bytes = max_bytes,
      .same_device = coordinator.ranks()[rank].shares_device_with(coordinator.ranks()[0])};
  TransportReport report{.transport = transport,
                         .why_not = obstacle(transport, coordinator.ranks(), 0, rank),
                         .copies = transport != Transport::ipc || !offer.same_device};
  if (report.why_not.empty()) report.why_not = coordinator.make_links({offer}).front();
  if (!report.why_not.empty()) return report;
  coordinator.send(rank, cluster::kBucketCount, 1);
  for (size_t bytes = 1024; bytes < max_bytes; bytes *= 8) {
    report.trips.push_back(median_round_trip(coordinator, device, coordinator[rank], bytes));
  }
  report.trips.push_back(median_round_trip(coordinator, device, coordinator[rank], max_bytes));
  coordinator.send(rank, kEcho, size_t{0});
  return report;
}

void echo(cluster::Client& client) {
  Device& device = client.backend().device();
  const std::unique_ptr<Event> ready = device.make_event();
  std::byte* own = nullptr;
  while (true) {
    cluster::kBucketCount.read(client.open_links());
    client.spin();
    dist::Link& link = client.links()[0];
    const bool in_place = link.offer().transport == Transport::ipc && link.offer().same_device;
    if (own == nullptr) own = client.links().keep(device.allocate(link.offer().weights_bytes));
    while (const size_t bytes = client.receive(kEcho)) {
      link.expect({in_place ? link.in().slot() : own, 0, bytes});
      client.wait_until([&link] { return link.in().missing() == 0; });
      link.send({in_place ? link.out().slot() : own, 0, bytes}, *ready);
    }
  }
}

std::vector<std::string> advise(const Diagnosis& found, const std::vector<RankInfo>& ranks) {
  std::vector<std::string> advice;
  const auto unaware = [](const RankInfo& rank) { return rank.on_gpu() && !rank.cuda_aware; };
  if (std::ranges::any_of(ranks, unaware)) {
    advice.emplace_back(
        "MPI does not take device buffers here. If it was built with CUDA, as conda-forge's is, "
        "`. scripts/env` or set OMPI_MCA_opal_cuda_support=1; if not, build fastnet with MPI_HOME "
        "set to one that was");
  }
  if (const std::string binding = cluster::binding_advice(ranks); !binding.empty())
    advice.push_back(binding);
  if (const std::string missing = cluster::missing_gpu_advice(ranks); !missing.empty())
    advice.push_back(missing);
  if (ranks.size() == 1) {
    advice.emplace_back(
        "to measure the transports, run `mpirun -n 2 --bind-to none fastnet doctor`");
    return advice;
  }
  const auto shares_gpu = [&ranks](const RankInfo& rank) {
    const auto same = [&rank](const RankInfo& other) { return other.shares_device_with(rank); };
    return rank.on_gpu() && std::count_if(ranks.begin() + 1, ranks.end(), same) > 1;
  };
  if (std::ranges::any_of(ranks, shares_gpu)) {
    advice.emplace_back(
        "workers share a GPU, which adds staleness but no speed; start one worker for each GPU, "
        "and the master");
  }
  if (ranks.size() > 2 && !found.fault_tolerant) {
    advice.emplace_back("to outlive a worker, start the job with `mpirun --with-ft ulfm`");
  }
  return advice;
}

Diagnosis examine(cluster::Coordinator& coordinator, size_t max_bytes) {
  Backend& backend = coordinator.assign_roles(1);
  const cuda::GpuSurvey survey = cuda::find_gpus();
  Diagnosis found{.why_no_gpu = survey.why_none,
                  .libraries = backend.libraries(),
                  .mpi = dist::mpi::library(),
                  .cuda_aware = dist::mpi::cuda_aware(),
                  .fault_tolerant = dist::mpi::fault_tolerant(),
                  .placement = cluster::describe_placement(coordinator.ranks())};
  for (const cuda::Gpu& gpu : survey.gpus) {
    found.gpus.push_back(fmt::format("cuda:{} {}, sm_{}, {}, {}", gpu.index, gpu.name,
                                     gpu.capability,
                                     human_bytes(static_cast<double>(gpu.total_bytes)), gpu.uuid));
  }
  if (coordinator.size() > 1) {
    found.measured_rank = farthest_rank(coordinator.ranks());
    // ipc is last, since the master may not replace memory that the worker still maps.
    for (const Transport transport : {Transport::host, Transport::device, Transport::ipc}) {
      found.transports.push_back(
          measure(coordinator, backend.device(), found.measured_rank, transport, max_bytes));
    }
  }
  found.advice = advise(found, coordinator.ranks());
  if (std::ranges::any_of(survey.gpus, &cuda::Gpu::exclusive)) {
    found.advice.emplace_back(cuda::kExclusiveAdvice);
  }
  return found;
}

}  // namespace

std::optional<Diagnosis> diagnose(const JobOptions& options, size_t max_bytes) {
  JobOptions with_mpi = options;
  with_mpi.always_start_mpi = true;
  std::optional<Diagnosis> found;
  cluster::run_job(
      with_mpi, [&](cluster::Coordinator& coordinator) { found = examine(coordinator, max_bytes); },
      echo);
  return found;
}

}  // namespace fastnet
