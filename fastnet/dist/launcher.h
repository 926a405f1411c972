#pragma once

// What a process can learn of its job before MPI has started.

namespace fastnet::dist {

struct Seat {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // among the ranks of this node
  int local_size = 1;
  bool launched = false;  // by mpirun, srun or their kin
};

// From the launcher's environment variables.
Seat launcher_seat();

}  // namespace fastnet::dist
