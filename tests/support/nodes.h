#pragma once

// Nodes for --masters per-node. A "node" here is a process with a host name of its own.

#include <string>

#include "tests/support/workspace.h"

namespace fastnet::test {

inline bool can_rename_hosts() {
  return Workspace().run("unshare --uts hostname node").status == 0;
}

// Ranks 0 to 2 are on one node and 3 and 4 on another, so the masters are ranks 0 and 3.
inline std::string on_two_nodes(const Workspace& dir, const std::string& mpi_flags = "") {
  dir.write(
      "node",
      R"(exec unshare --uts sh -c 'hostname node$((OMPI_COMM_WORLD_RANK / 3)); exec "$@"' sh "$@")");
  return mpirun(5, mpi_flags) + "sh node ";
}

}  // namespace fastnet::test
