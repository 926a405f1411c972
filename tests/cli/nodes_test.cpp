// --masters per-node.

#include <csignal>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/cli/runs.h"
#include "tests/support/catch.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

void check_matches_accumulation(const Workspace& dir, const std::string& launcher,
                                const std::string& device, double rounding) {
  dir.write_data("data", 96);
  const std::string flags =
      device + "--epochs 2 --warmup 0.2 --clip-norm 2 --optimizer muon --ema 0.5 ";
  dir.succeed(train_into("start") + flags + "--stop-after 0");
  dir.succeed(train_into("single") + flags + "--accumulate 3 --stop-after 6");
  // Nodes hold batches ahead of time, so only a launch of one round fixes which batches it has.
  const std::string per_node = launcher + train() + "--masters per-node ";
  dir.succeed(per_node + flags + "--rule rounds --quorum 1 --stop-after 3");
  dir.succeed(per_node + device + "--stop-after 6");
  CHECK(distance(dir, "single", "run") < rounding * distance(dir, "single", "start"));

  dir.succeed(per_node + device);
  CHECK(dir.outcome()["workers"] == 3);
  CHECK(dir.outcome()["samples"] == 2 * 96);
  CHECK(dir.metrics().back()["max_staleness"] == 0);
}

TEST_CASE("node sums with a full quorum match one process that accumulates", "[nodes]") {
  SKIP_UNLESS(can_rename_hosts(), "UTS namespaces cannot be made");
  const Workspace dir;
  check_matches_accumulation(dir, on_two_nodes(dir), "--device cpu ", 1e-3);
}

TEST_CASE("a node's sum matches one process that accumulates on the GPU", "[gpu][nodes]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  const Workspace dir;
  check_matches_accumulation(dir, can_rename_hosts() ? on_two_nodes(dir) : mpirun(4),
                             "--device cuda ", 0.2);
}

TEST_CASE("several hosts get a master each by default, learn, and resume in another layout",
          "[nodes]") {
  SKIP_UNLESS(can_rename_hosts(), "UTS namespaces cannot be made");
  const Workspace dir;
  const Finished finished =
      dir.succeed(on_two_nodes(dir) + train() +
                  "--device cpu --epochs 12 --optimizer muon --transport host --stop-after 140");
  CHECK_THAT(finished.err, ContainsSubstring("3 workers and 2 masters, one on each node"));
  CHECK(dir.outcome()["steps"] == 140);
  CHECK(dir.outcome()["test_accuracy"] > 0.8);
  dir.finish_and_count();
  const std::string bench =
      "fastnet bench net.cfg --data data --device cpu --threads 1 --batch-size 8 --seconds 0.1 "
      "--json";
  CHECK(Json::parse(dir.succeed(on_two_nodes(dir) + bench).out)["workers"] == 3);
  CHECK_THAT(dir.refuse(train_into("other") + "--masters per-node --rule dana"),
             ContainsSubstring("needs --rule rounds"));
}

TEST_CASE("a node that loses all of its workers costs only their batches", "[nodes]") {
  SKIP_UNLESS(has_ulfm() && can_rename_hosts(), "it takes ULFM and UTS namespaces");
  const Workspace dir;
  Process job = dir.start(on_two_nodes(dir, "--with-ft ulfm") + train() +
                          "--device cpu --epochs 10000000 --optimizer muon --worker-timeout 2");
  wait_until([&dir] { return dir.has("run/latest"); }, "a checkpoint");
  job.signal_rank(4, SIGKILL);
  job.wait_for_log("worker rank 4 is lost");
  job.signal_rank(1, SIGSTOP);
  job.wait_for_log("worker rank 1 has been silent");
  dir.wait_for_progress();
  job.signal_rank(1, SIGCONT);
  job.wait_for_log("worker rank 1 is back");
  job.signal(SIGUSR1);
  CHECK(job.wait().status == 0);
  CHECK(dir.outcome()["workers_lost"] == 1);
  CHECK(dir.outcome()["steps"] == checkpoint::load(dir / "run").checkpoint.step);
  dir.finish_and_count();
}

TEST_CASE("a killed or frozen node master is named, and the run resumes", "[nodes]") {
  SKIP_UNLESS(has_ulfm() && can_rename_hosts(), "it takes ULFM and UTS namespaces");
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  const Workspace dir;
  Process job = dir.start(on_two_nodes(dir, "--with-ft ulfm") + train() +
                          "--device cpu --epochs 10000000 --worker-timeout 2");
  wait_until([&dir] { return dir.has("run/latest"); }, "a checkpoint");
  job.signal_rank(3, signal);
  const Finished finished = job.wait();
  CHECK(finished.status != 0);
  CHECK_THAT(finished.err, ContainsSubstring("master rank 3"));
  CHECK(dir.outcome()["status"] == "failed");
  dir.finish_and_count();
}

}  // namespace
}  // namespace fastnet::test
