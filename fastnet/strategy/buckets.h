#pragma once

// Weights and gradients travel in buckets, so that their transfer overlaps with a step.

#include <span>

#include "fastnet/config/job_spec.h"
#include "fastnet/dist/transport.h"

namespace fastnet::training {

// How many buckets suit these ranks, given the size of a working copy.
int choose_buckets(size_t bytes, std::span<const dist::RankInfo> ranks, dist::Transport slowest);
// That, unless the user has chosen.
int bucket_count(const JobSpec& spec, Precision precision, std::span<const dist::RankInfo> ranks,
                 dist::Transport slowest);

}  // namespace fastnet::training
