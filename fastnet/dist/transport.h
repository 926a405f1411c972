#pragma once

// Choosing how weights and gradients travel, and setting up both ends.

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "fastnet/dist/pipe.h"

namespace fastnet::dist {

// Fastest first. Each falls back to the next.
enum class Transport { ipc, device, host };

std::string to_string(Transport transport);
Transport parse_transport(const std::string& name);  // "auto" gives the fastest

// Where a rank runs.
struct RankInfo {
  std::string host;
  int64_t pid = 0;
  std::string gpu_uuid;  // empty on a CPU
  std::string device;    // for the log
  bool cuda_aware = false;
  std::string affinity;  // the bytes of its mask
  int cores = 1;         // in that mask
  bool pinned = false;   // the launcher has bound it to one core

  bool on_gpu() const { return !gpu_uuid.empty(); }
  bool shares_device_with(const RankInfo& other) const {
    return host == other.host && gpu_uuid == other.gpu_uuid;
  }
};

// Why these ranks, the master first, cannot use a transport. Empty if nothing is known against it.
std::string obstacle(Transport transport, std::span<const RankInfo> ranks);

// What a worker needs in order to make its end of a link. Plain bytes.
struct Offer {
  Transport transport = Transport::host;
  size_t bytes = 0;        // of the buffer in each direction; 0 offers no link
  size_t chunk_bytes = 0;  // 0 means what suits the transport
  bool same_device = false;
  MemoryHandle weights{};  // for ipc; set by make_master_link()
  MemoryHandle gradient{};
};

// One end of the connection between the master and a worker: weights go one way, and gradients
// the other. Its buffers are allocated once.
struct Link {
  Sender out;
  Receiver in;

  size_t moved_bytes() const { return out.moved_bytes() + in.moved_bytes(); }
  // MPI moves a large message only while both ends poll.
  bool under_way() const { return out.under_way() || in.under_way(); }
};

std::unique_ptr<Link> make_master_link(Device& device, int worker_rank, Offer& offer);
// Throws an Error if the master's memory cannot be reached.
std::unique_ptr<Link> make_worker_link(Device& device, int master_rank, const Offer& offer);

}  // namespace fastnet::dist
