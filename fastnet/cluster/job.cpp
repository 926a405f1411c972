#include "fastnet/cluster/job.h"

#include <cstdlib>
#include <filesystem>

#include "fastnet/cluster/client.h"
#include "fastnet/cluster/coordinator.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/runtime/process.h"

namespace fastnet::cluster {
namespace {

// CUDA's usual 8 hardware queues make nvJPEG's streams wait behind training's. It reads this once,
// when a GPU is first asked about. More queues cost each rank half a second of start-up, and under
// MPS they come out of a stock that a few such ranks would empty.
void widen_cuda_queues() {
  constexpr int kMostRanksOnHost = 9;
  const char* pipes = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  std::error_code unreadable;
  const bool under_mps = std::filesystem::exists(
      std::filesystem::path(pipes != nullptr ? pipes : "/tmp/nvidia-mps") / "control", unreadable);
  if (under_mps || dist::launcher_seat().local_size > kMostRanksOnHost) return;
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

struct Rank {
  OpenedBackend opened;
  std::exception_ptr fault;  // met before there was anybody to tell
};

dist::RankInfo describe(const Rank& rank) {
  if (rank.fault) std::rethrow_exception(rank.fault);
  dist::RankInfo info = describe_process();
  info.gpu_uuid = rank.opened.gpu_uuid;
  info.device = info.on_gpu() ? rank.opened.backend->device().description() : "the CPU";
  info.cuda_aware = dist::mpi::cuda_aware();
  return info;
}

// A CPU back end waits until the rank knows how many others share its cores.
Backend& finish_opening(Rank& rank, const JobOptions& options, int threads) {
  if (!rank.opened.backend) {
    ComputeOptions compute = options.compute;
    if (compute.threads == 0) compute.threads = threads;
    rank.opened = options.open(compute, dist::launcher_seat());
  }
  return *rank.opened.backend;
}

void be_master(Rank& rank, const JobOptions& options,
               const std::function<void(Coordinator&)>& lead) {
  Coordinator coordinator(options.deadlines, [&](int threads) -> Backend& {
    return finish_opening(rank, options, threads);
  });
  try {
    coordinator.rendezvous(describe(rank));

    lead(coordinator);
  } catch (const std::exception&) {
    coordinator.shut_down();
    throw;
  }
  coordinator.shut_down();
}

void be_follower(Rank& rank, const JobOptions& options,
                 const std::function<void(Client&)>& follow) {
  Client client(options.deadlines);
  try {
    try {
      const int threads = client.rendezvous(describe(rank));
      client.set_backend(finish_opening(rank, options, threads));
      follow(client);
    } catch (const Client::Shutdown&) {  // NOLINT(bugprone-empty-catch): the usual way out
    } catch (const dist::PeerLost&) {
      throw;
    } catch (const std::exception& error) {
      client.report(error);
    }
    client.leave();
  } catch (const dist::PeerLost&) {
    dist::mpi::abandon();
    throw;
  }
}

void take_part(Rank& rank, const JobOptions& options, const std::function<void(Coordinator&)>& lead,
               const std::function<void(Client&)>& follow) {
  if (dist::launcher_seat().launched || options.always_start_mpi) {
    dist::mpi::start(options.deadlines.startup);
  }
  if (dist::mpi::rank() == 0) {
    be_master(rank, options, lead);
  } else {
    be_follower(rank, options, follow);
  }
}

}  // namespace

void run_job(const JobOptions& options, const std::function<void(Coordinator&)>& lead,
             const std::function<void(Client&)>& follow) {
  if (options.may_stream_jpeg) widen_cuda_queues();
  Rank rank;
  // Some networks need the GPU to be chosen before MPI starts.
  if (wants_gpu(options.compute))
    rank.opened = options.open(options.compute, dist::launcher_seat());
  take_part(rank, options, lead, follow);
}

void fail_job(const std::exception_ptr& fault) {
  Rank rank{.fault = fault};
  take_part(rank, {}, {}, {});
}

}  // namespace fastnet::cluster
