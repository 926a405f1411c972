// Jobs whose ranks are killed, frozen or asked to stop.

#include <fmt/core.h>

#include <csignal>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

constexpr const char* kUlfm = "--with-ft ulfm";

// A master and two workers that would go on for days, and are nearly always saving.
std::string endless(const std::string& mpi_flags, const std::string& flags = "--device cpu",
                    int ranks = 3) {
  return mpirun(ranks, mpi_flags) + train() + "--epochs 10000000 " + flags;
}

void wait_for_checkpoint(const Workspace& dir) {
  wait_until([&dir] { return dir.has("run/latest"); }, "a checkpoint");
}

void check_stops_in_order(const Workspace& dir, Process& job, int workers_lost) {
  job.signal(SIGUSR1);
  CHECK(job.wait().status == 0);
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["workers_lost"] == workers_lost);
  CHECK(dir.outcome()["steps"] == checkpoint::load(dir / "run").checkpoint.step);
  dir.finish_and_count();
}

void check_killed_worker_is_survived(const std::string& device, const std::string& transport) {
  const Workspace dir;
  Process job = dir.start(endless(kUlfm, "--device " + device + " --transport " + transport));
  wait_for_checkpoint(dir);
  job.signal_rank(2, SIGKILL);
  job.wait_for_log("worker rank 2 is lost");
  dir.wait_for_progress();
  CHECK(dir.outcome()["transport"] == transport);
  check_stops_in_order(dir, job, 1);
}

TEST_CASE("a killed worker is survived") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  check_killed_worker_is_survived("cpu", "device");
}

TEST_CASE("a killed worker is survived on the GPU", "[gpu]") {
  SKIP_UNLESS(has_gpu() && has_ulfm(), "it takes a GPU and ULFM");
  check_killed_worker_is_survived("cuda", GENERATE("device", "ipc"));
}

TEST_CASE("a killed worker is survived by two masters") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  Process job = dir.start(endless(kUlfm, "--device cpu --masters 2 --transport device", 4));
  wait_for_checkpoint(dir);
  job.signal_rank(3, SIGKILL);
  job.wait_for_log("worker rank 3 is lost");
  dir.wait_for_progress();
  check_stops_in_order(dir, job, 1);
}

TEST_CASE("synchronous training names a frozen rank, saves and ends") {
  const Workspace dir;
  Process job = dir.start(endless("", "--device cpu --mode sync --worker-timeout 0.5", 2));
  wait_for_checkpoint(dir);
  job.signal_rank(1, SIGSTOP);
  CHECK_THAT(job.wait().err, ContainsSubstring("--worker-timeout, and synchronous training"));
  CHECK(dir.outcome()["status"] == "failed");
  CHECK(dir.outcome()["steps"] == checkpoint::load(dir / "run").checkpoint.step);
}

TEST_CASE("synchronous training ends as a failure when a rank is killed") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  Process job = dir.start(endless(kUlfm, "--device cpu --mode sync", 2));
  wait_for_checkpoint(dir);
  job.signal_rank(1, SIGKILL);
  const Finished finished = job.wait();
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, ContainsSubstring("synchronous training needs every rank"));
  CHECK(dir.outcome()["workers_lost"] == 1);
  CHECK(dir.outcome()["steps"] == checkpoint::load(dir / "run").checkpoint.step);
}

TEST_CASE("without any worker, the master saves and fails") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  Process job = dir.start(endless(kUlfm, "--device cpu --save-every 100000000"));
  dir.wait_for_progress();
  for (const int rank : {1, 2}) job.signal_rank(rank, SIGKILL);
  CHECK_THAT(job.wait().err, ContainsSubstring("no worker is left"));
  CHECK(dir.outcome()["status"] == "failed");
  CHECK(dir.outcome()["workers_lost"] == 2);
  dir.finish_and_count();
}

TEST_CASE("a killed master ends the job as a failure, though ULFM would let it go on") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  Process job = dir.start(endless(kUlfm, "--device cpu", GENERATE(2, 6)));
  wait_for_checkpoint(dir);
  job.signal_rank(0, SIGKILL);
  const Finished finished = job.wait();
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, ContainsSubstring("rank 0 is lost"));
  dir.finish_and_count();
}

TEST_CASE("a frozen worker loses its batch, and rejoins when it wakes") {
  const Workspace dir;
  Process job = dir.start(endless("", "--device cpu --worker-timeout 0.5"));
  wait_for_checkpoint(dir);
  job.signal_rank(1, SIGSTOP);
  job.wait_for_log("worker rank 1 has been silent for 0.5 s");
  dir.wait_for_progress();
  job.signal_rank(1, SIGCONT);
  job.wait_for_log("worker rank 1 is back");
  check_stops_in_order(dir, job, 0);
}

TEST_CASE("a worker that stays frozen does not keep the job from ending") {
  const Workspace dir;
  Process job = dir.start(endless("", "--device cpu --transport host --worker-timeout 0.5"));
  wait_for_checkpoint(dir);
  job.signal_rank(1, SIGSTOP);
  job.wait_for_log("worker rank 1 has been silent");
  check_stops_in_order(dir, job, 1);
}

TEST_CASE("workers give up on a frozen master") {
  const Workspace dir;
  Process job = dir.start(endless("", "--device cpu --master-timeout 0.5"));
  wait_for_checkpoint(dir);
  job.signal_rank(0, SIGSTOP);
  const Finished finished = job.wait();
  CHECK(finished.status != 0);
  CHECK_THAT(finished.err, ContainsSubstring("the master (rank 0) has been silent"));
  dir.finish_and_count();
}

TEST_CASE("SIGTERM to mpirun leaves a run that resumes") {
  const Workspace dir;
  Process job = dir.start(endless(""));
  wait_for_checkpoint(dir);
  job.signal(SIGTERM);
  job.wait();
  dir.finish_and_count();
}

TEST_CASE("SIGUSR1 during start-up saves and stops") {
  const Workspace dir;
  // The workers are late, which holds the master in MPI_Init.
  const std::string command = train() + "--device cpu --epochs 10000000";
  Process job =
      dir.start(fmt::format("{}{} : -n 2 sh -c 'until [ -e go ]; do sleep 0.02; done; exec {}'",
                            mpirun(1), command, command));
  wait_until([&job] { return job.rank_catches(0, SIGTERM); }, "the master to reach main");
  job.signal_rank(0, SIGUSR1);
  dir.write("go", "");
  CHECK(job.wait().status == 0);
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["steps"] == 0);
  dir.finish_and_count();
}

}  // namespace
}  // namespace fastnet::test
