#include "fastnet/config/layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "fastnet/core/error.h"

namespace fastnet::training {
namespace {

bool is_default(const JobSpec& spec, std::span<const dist::RankInfo> ranks,
                const std::vector<int>& masters) {
  const TrainOptions& options = spec.options;
  const bool rounds = options.policy.rule == "auto" || options.policy.rule == "rounds";
  // Factors travel only between a worker and a shard, so asking for them asks for that layout.
  if (spec.sync() || !options.omitted.contains("masters") || !rounds || options.factors == "on")
    return false;
  const auto has_spare = [ranks](int master) {
    return std::ranges::count_if(ranks, [&](const auto& other) {
             return other.shares_device_with(ranks[master]);
           }) > 1;
  };
  return std::ranges::max(masters) > 0 && std::ranges::all_of(masters, has_spare);
}

}  // namespace

void choose_layout(JobSpec& spec, std::span<const dist::RankInfo> ranks) {
  // A rank that died before the rendezvous has no host.
  std::vector<int> masters;
  for (const dist::RankInfo& rank : ranks) {
    const auto first = std::ranges::find(ranks, rank.host, &dist::RankInfo::host);
    masters.push_back(rank.host.empty() ? 0 : static_cast<int>(first - ranks.begin()));
  }
  const bool asked = spec.options.masters == TrainOptions::kMasterPerNode;
  if (ranks.size() == 1 || (!asked && !is_default(spec, ranks, masters))) return;
  for (const int master : masters) {
    if (std::ranges::count(masters, master) > 1) continue;
    throw InputError(fmt::format(
        "--masters per-node: rank {} is alone on {}, and a master computes no gradients; start one "
        "more rank on each host than it has workers",
        master, ranks[master].host));
  }
  spec.node_masters = std::move(masters);
}

}  // namespace fastnet::training
