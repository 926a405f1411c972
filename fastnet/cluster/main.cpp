#include "fastnet/cluster/main.h"

#include <csignal>
#include <cstdio>
#include <exception>

#include "fastnet/cluster/job.h"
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

}  // namespace

void work_alone() { alone = true; }

int run_main(const std::function<void()>& body) {
  stop_on_signal(SIGUSR1, false);
  std::signal(SIGXFSZ, SIG_IGN);  // so that the write fails, and can be reported
  log::start(dist::launcher_seat().launched);
  int status = 0;
  try {
    run_and_share_faults(body);
    if (std::fflush(stdout) != 0) throw Error("cannot write the results to standard output");
  } catch (const std::exception& error) {
    log::status("");
    log::error("{}", error.what());
    status = dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
  dist::mpi::finish(status);
  return status;
}

}  // namespace fastnet
