#pragma once

// All that fastnet asks of MPI: messages that never block. Only synchronous training uses a
// collective, so otherwise a dead rank can hold up only those who choose to wait for it.

#include <cstddef>
#include <memory>
#include <string>

#include "fastnet/core/error.h"

namespace fastnet::dist {

// A message to or from another rank has failed, so that rank is of no more use.
class PeerLost : public Error {
 public:
  using Error::Error;
};

namespace mpi {

// Calls MPI_Init, unless the program has, as mpi4py does; MPI_Finalize is then the program's too.
// Ends the process if the other ranks do not follow in time. Throws an InputError if the launcher
// and MPI disagree on the size of the job.
void start(double timeout_seconds);
bool started();
int rank();
int size();
bool cuda_aware();      // whether device pointers may be passed
bool fault_tolerant();  // whether the job outlives a rank
std::string library();  // "Open MPI v5.0.11"
std::string prefix();   // the folder that holds its lib/
bool has_ulfm();        // whether `mpirun --with-ft ulfm` exists

// Says that some rank will not reach finish(). No message may be sent or tested afterwards.
void abandon();
bool abandoned();
// Says that rank 0 is dead or frozen, so that ending the job falls to this rank.
void note_master_lost();
// Lets finish() wait this much longer for rank 0 to get there.
void extend_finish(double seconds);
// Leaves MPI within a few seconds of rank 0. If that cannot be done in good order, it ends every
// rank, and this one with `status`. Does nothing if MPI was never started.
void finish(int status);

enum class Tag { control, data, farewell, node };

// A message on its way. Messages of one tag between two ranks keep their order.
// Its buffer must outlive it.
class Request {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  static Request send(const void* data, size_t bytes, int peer, Tag tag);
  static Request receive(void* data, size_t bytes, int peer, Tag tag);

  // Every rank calls it, and gets the sum of all ranks' values in place.
  static Request sum(float* values, size_t count);

  Request();
  ~Request();  // cancels; if it is too late for that, abandons the job
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;

  bool done();  // also moves all messages along; throws PeerLost

 private:
  struct Pending;
  std::unique_ptr<Pending> pending_;
};

}  // namespace mpi
}  // namespace fastnet::dist
