#include "fastnet/dist/transport.h"

#include <fmt/core.h>

#include "fastnet/core/error.h"

namespace fastnet::dist {

std::string to_string(Transport transport) {
  switch (transport) {
    case Transport::ipc: return "ipc";
    case Transport::device: return "device";
    default: return "host";
  }
}

Transport parse_transport(const std::string& name) {
  for (const Transport transport : {Transport::ipc, Transport::device, Transport::host}) {
    if (name == "auto" || name == to_string(transport)) return transport;
  }
  throw InputError(fmt::format("--transport {}: choose auto, device, ipc or host", name));
}

std::string obstacle(Transport transport, std::span<const RankInfo> ranks, int master, int worker) {
  const RankInfo& one = ranks[master];
  const RankInfo& other = ranks[worker];
  if (transport == Transport::host) return "";
  if (transport == Transport::ipc && one.host != other.host) {
    return fmt::format("rank {} is on {} and rank {} on {}", master, one.host, worker, other.host);
  }
  if (one.on_gpu() != other.on_gpu())
    return fmt::format("only one of ranks {} and {} has a GPU", master, worker);
  // Open MPI chooses its own transports for the whole job, so one such rank spoils it for all.
  for (size_t rank = 0; transport == Transport::device && rank < ranks.size(); ++rank) {
    if (!ranks[rank].on_gpu() || ranks[rank].cuda_aware) continue;
    return fmt::format(
        "the MPI of rank {} is not CUDA-aware (`fastnet doctor` says what to change)", rank);
  }
  return "";
}

}  // namespace fastnet::dist
