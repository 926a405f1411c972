#pragma once

#include <span>
#include <string>
#include <vector>

#include "fastnet/dist/transport.h"

namespace fastnet::cluster {

// A line for each device in use: "ranks 0, 1, 2 share NVIDIA H200 (GPU-1f3a...) on node7".
std::vector<std::string> describe_placement(std::span<const dist::RankInfo> ranks);
// What to do about ranks that the launcher has bound to one core. Empty if there are none.
std::string binding_advice(std::span<const dist::RankInfo> ranks);

// Names the ranks that have no GPU where others do, and what that costs. Empty if there are none.
std::string missing_gpu_advice(std::span<const dist::RankInfo> ranks);

void log_placement(std::span<const dist::RankInfo> ranks);

}  // namespace fastnet::cluster
