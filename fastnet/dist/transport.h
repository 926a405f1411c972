#pragma once

// Choosing how weights and gradients travel.

#include <cstdint>

#include <span>
#include <string>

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

// Why a master and a worker cannot use a transport. Empty if nothing is known against it.
std::string obstacle(Transport transport, std::span<const RankInfo> ranks, int master, int worker);

}  // namespace fastnet::dist
