#include "fastnet/dist/transport.h"

#include <fmt/core.h>

#include <utility>

namespace fastnet::dist {
namespace {

// Small enough that copies and messages overlap, and large enough to hide their latency.
constexpr size_t kStagedChunkBytes = size_t{2} << 20;

Route message_route(Device& device, int peer, const Offer& offer) {
  Route route{.peer = peer, .local = device.allocate(offer.bytes)};
  if (offer.transport == Transport::host) {
    route.staging = device.allocate_pinned(offer.bytes);
    route.chunk_bytes = kStagedChunkBytes;
  }
  if (offer.chunk_bytes > 0) route.chunk_bytes = offer.chunk_bytes;
  return route;
}

// The master owns shared memory, so a worker that dies takes none with it.
Route master_route(Device& device, int peer, const Offer& offer, MemoryHandle& handle) {
  if (offer.transport != Transport::ipc) return message_route(device, peer, offer);
  SharedBuffer shared = device.allocate_shared(offer.bytes);
  handle = shared.handle;
  return {.peer = peer, .local = std::move(shared.buffer), .notice_only = true};
}

Route worker_route(Device& device, int peer, const Offer& offer, const MemoryHandle& handle) {
  if (offer.transport != Transport::ipc) return message_route(device, peer, offer);
  Route route{.peer = peer, .local = device.map(handle, offer.bytes), .notice_only = true};
  // Kernels would read another GPU's memory over the bus again and again.
  if (!offer.same_device) route.staging = std::exchange(route.local, device.allocate(offer.bytes));
  return route;
}

std::unique_ptr<Link> make_link(Device& device, Route out, Route in) {
  // NOLINTNEXTLINE(modernize-make-unique): the ends cannot be moved
  return std::unique_ptr<Link>(new Link{{device, std::move(out)}, {device, std::move(in)}});
}

}  // namespace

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

std::string obstacle(Transport transport, std::span<const RankInfo> ranks) {
  const RankInfo& master = ranks.front();
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const RankInfo& info = ranks[rank];
    if (info.host.empty()) continue;  // lost before it said hello
    if (transport == Transport::ipc && info.host != master.host) {
      return fmt::format("rank {} is on {} and the master on {}", rank, info.host, master.host);
    }
    if (transport != Transport::host && info.on_gpu() != master.on_gpu()) {
      return fmt::format("only one of rank {} and the master has a GPU", rank);
    }
    if (transport == Transport::device && info.on_gpu() && !info.cuda_aware) {
      return fmt::format(
          "the MPI of rank {} is not CUDA-aware (`fastnet doctor` says what to change)", rank);
    }
  }
  return "";
}

std::unique_ptr<Link> make_master_link(Device& device, int worker_rank, Offer& offer) {
  Route weights = master_route(device, worker_rank, offer, offer.weights);
  Route gradient = master_route(device, worker_rank, offer, offer.gradient);
  return make_link(device, std::move(weights), std::move(gradient));
}

std::unique_ptr<Link> make_worker_link(Device& device, int master_rank, const Offer& offer) {
  Route gradient = worker_route(device, master_rank, offer, offer.gradient);
  Route weights = worker_route(device, master_rank, offer, offer.weights);
  return make_link(device, std::move(gradient), std::move(weights));
}

}  // namespace fastnet::dist
