#pragma once

// Which GPU each rank takes.

#include <cstddef>
#include <functional>

#include "fastnet/dist/launcher.h"

namespace fastnet::dist {

// One of the `gpu_count` GPUs that this rank can see. Workers of a node get distinct GPUs while
// there are enough; the master gets a spare one, or else shares. A single process takes the GPU
// with the most `free_bytes`.
int place_on_gpu(const Seat& seat, int gpu_count, const std::function<size_t(int)>& free_bytes);

// Renumbers the ranks of this host in the order of their ranks in the job, so that masters come
// first. Open MPI's local ranks need not follow that order. May wait for the others to start.
Seat in_rank_order(Seat seat);

}  // namespace fastnet::dist
