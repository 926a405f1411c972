#include "fastnet/cluster/topology.h"

#include <fmt/format.h>

#include <algorithm>

#include "fastnet/core/log.h"

namespace fastnet::cluster {

std::vector<std::string> describe_placement(std::span<const dist::RankInfo> ranks) {
  std::vector<std::string> lines;
  for (size_t first = 0; first < ranks.size(); ++first) {
    const dist::RankInfo& info = ranks[first];
    std::vector<size_t> sharing;
    std::vector<int64_t> pids;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      if (!ranks[rank].shares_device_with(info)) continue;
      sharing.push_back(rank);
      pids.push_back(ranks[rank].pid);
    }
    if (sharing.front() != first || info.host.empty()) continue;
    const bool alone = sharing.size() == 1;
    lines.push_back(fmt::format("{} {} {} {}{} on {} (pid {})", alone ? "rank" : "ranks",
                                fmt::join(sharing, ", "), alone ? "uses" : "share", info.device,
                                info.on_gpu() ? " " + info.gpu_uuid : "", info.host,
                                fmt::join(pids, ", ")));
  }
  return lines;
}

std::string binding_advice(std::span<const dist::RankInfo> ranks) {
  const auto pinned = std::ranges::find(ranks, true, &dist::RankInfo::pinned);
  if (pinned == ranks.end()) return "";
  return fmt::format(
      "the launcher has bound rank {} to one core, which all of its threads must share; pass "
      "--bind-to none to mpirun",
      pinned - ranks.begin());
}

std::string missing_gpu_advice(std::span<const dist::RankInfo> ranks) {
  std::vector<std::string> names;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].on_gpu() || ranks[rank].host.empty()) continue;
    names.push_back(fmt::format("rank {} on {}", rank, ranks[rank].host));
  }
  if (names.empty() || std::ranges::none_of(ranks, &dist::RankInfo::on_gpu)) return "";
  return fmt::format(
      "{} found no GPU and uses the CPU, so under --precision auto the whole job computes in fp32 "
      "rather than bf16; check the driver and CUDA_VISIBLE_DEVICES there, or pass --device cuda to "
      "make this an error",
      fmt::join(names, ", "));
}

void log_placement(std::span<const dist::RankInfo> ranks) {
  for (const std::string& line : describe_placement(ranks)) log::info("{}", line);
  for (const std::string& advice : {binding_advice(ranks), missing_gpu_advice(ranks)}) {
    if (!advice.empty()) log::warn("{}", advice);
  }
}

}  // namespace fastnet::cluster
