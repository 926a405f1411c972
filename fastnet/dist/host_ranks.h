#pragma once

// The job's other processes, reached without MPI: before it has started, or when one is frozen.

#include <optional>
#include <vector>

namespace fastnet::dist {

std::vector<int> child_processes(int parent);

// The ranks that are alive on this host, in order. Nothing unless Open MPI started this process
// directly, since only then are they all children of one parent.
std::optional<std::vector<int>> ranks_alive_on_host();

// Has Open MPI's launcher kill every other rank, wherever it is. Under ULFM, MPI_Abort ends only
// its caller, and mpirun would wait for ever for a rank that is frozen. Takes a few seconds at
// most, and does nothing under another launcher. Any thread may call it.
void kill_other_ranks();

}  // namespace fastnet::dist
