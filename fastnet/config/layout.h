#pragma once

#include <span>

#include "fastnet/config/job_spec.h"
#include "fastnet/dist/transport.h"

namespace fastnet::training {

// Settles JobSpec::node_masters: under --masters per-node, the lowest rank of each host is its
// master. That is also the default on several hosts that each have a rank to spare, which shows in
// two ranks sharing a device.
void choose_layout(JobSpec& spec, std::span<const dist::RankInfo> ranks);

}  // namespace fastnet::training
