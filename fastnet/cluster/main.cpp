#include "fastnet/cluster/main.h"

#include <sys/prctl.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>

#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/cluster/job.h"
#include "fastnet/cluster/supervision.h"
#include "fastnet/core/failure.h"
#include "fastnet/core/log.h"
#include "fastnet/dist/launcher.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/runtime/process.h"

namespace fastnet {
namespace {

bool alone = false;

// A fault met before MPI has started, such as a bad flag, is probably every rank's. So the
// workers join the job just to pass theirs to the master, which reports one.
void run_and_share_faults(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception&) {
    if (alone || dist::mpi::started() || dist::launcher_seat().size == 1) throw;
    cluster::fail_job(std::current_exception());
  }
}

cluster::Cause cause_of(const std::exception& error) {
  using cluster::Cause;
  if (dynamic_cast<const InputError*>(&error) != nullptr) return Cause::bad_input;
  if (dynamic_cast<const checkpoint::Diverged*>(&error) != nullptr) return Cause::diverged;
  return dynamic_cast<const dist::PeerLost*>(&error) != nullptr ? Cause::lost_rank : Cause::error;
}

}  // namespace

void work_alone() { alone = true; }

int run_main(const std::function<void()>& body) {
  stop_on_signal(SIGUSR1, false);
  std::signal(SIGXFSZ, SIG_IGN);  // so that the write fails, and can be reported
  const dist::Seat seat = dist::launcher_seat();
  // Ranks learn of their launcher's death within MPI's calls, but a sole rank makes none.
  if (seat.launched && seat.size == 1) prctl(PR_SET_PDEATHSIG, SIGTERM);
  log::start(seat.launched);
  const std::jthread heartbeats = cluster::join_supervisor();
  int status = 0;
  try {
    run_and_share_faults(body);
    // A reader that has gone, such as `tee` after Ctrl-C, wants no results.
    if (std::fflush(stdout) != 0 && errno != EPIPE) {
      throw Error("cannot write the results to standard output");
    }
    cluster::notify(cluster::Notice::Kind::exit, static_cast<int64_t>(cluster::Cause::success));
  } catch (const std::exception& error) {
    const cluster::Cause cause = cause_of(error);
    log::status("");
    log::error("{}", explain(error));
    cluster::notify(cluster::Notice::Kind::exit, static_cast<int64_t>(cause), explain(error));
    status = cause == cluster::Cause::bad_input ? 2 : 1;
  }
  dist::mpi::finish(status);
  return status;
}

}  // namespace fastnet
