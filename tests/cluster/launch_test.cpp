// `fastnet launch` with real processes, on this machine and on simulated hosts.

#include <fmt/core.h>

#include <csignal>

#include "tests/cluster/tally.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

// `train()` without its first word.
std::string launch(const std::string& flags) {
  return "fastnet launch " + flags + train().substr(train().find(' ')) + "--device cpu ";
}

TEST_CASE("launch says what it runs, and its output and status are the job's") {
  const Workspace dir;
  const Finished finished = dir.succeed(launch("--workers 2") + "--epochs 2 --json");
  CHECK_THAT(finished.err, ContainsSubstring("mpirun --bind-to none -n 3 "));
  CHECK(Json::parse(finished.out) == dir.outcome());
  CHECK(dir.outcome()["workers"] == 2);
  CHECK(dir.outcome()["samples"] == 2 * kTrainSamples);

  CHECK_THAT(dir.refuse(launch("") + "--seed 5"),
             ContainsSubstring("--seed is 5") && !ContainsSubstring("restarting"));
  CHECK(dir.outcome()["status"] == "finished");
  CHECK_THAT(dir.refuse(launch("") + "--epoch 5"), ContainsSubstring("--epochs"));
  CHECK_THAT(dir.refuse(launch("--epochs 5")), ContainsSubstring("after its name"));
  CHECK_THAT(dir.refuse(launch("--hostfile none")), ContainsSubstring("none: cannot open"));
}

TEST_CASE("Ctrl-C and SIGTERM save under launch") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const TallyRun dir;
  Process job = dir.start("fastnet launch --workers 2 " + TallyRun::train());
  job.wait_for_log("saved step");
  kill(-job.pid(), signal);
  CHECK(job.wait().status == 0);
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["steps"] == dir.saved_step());
  dir.finish_and_check();
}

TEST_CASE("launch draws the progress bar on its terminal") {
  const Workspace dir;
  SKIP_UNLESS(dir.run("script --version").status == 0, "there is no `script` to make a terminal");
  const Finished finished = dir.succeed(fmt::format(
      "script -qec '{} --batch-size 8 --epochs 2' /dev/null",
      "fastnet launch train net.cfg --data data --checkpoint-dir run --device cpu --threads 1"));
  CHECK_THAT(finished.out, ContainsSubstring("] epoch 0.") && !ContainsSubstring("\036"));
}

TEST_CASE("plain mpirun starts on hosts that have a bare environment and a docker0", "[hosts]") {
  SKIP_UNLESS(can_simulate_hosts(), "network namespaces cannot be made");
  const Workspace dir;
  dir.write("job", fmt::format(R"(
    if [ -e '{0}/scripts/lib/mpi-settings.sh' ]; then fastnet_mpi=/; . '{0}/scripts/lib/mpi-settings.sh'; fi
    export NCCL_DEBUG=WARN
    mpirun -n 2 sh -c 'echo $NCCL_DEBUG; exec {1} --device cpu --epochs 1')",
                               source_dir(), train()));
  const Finished finished = dir.succeed(on_hosts(2) + "sh job");
  CHECK(occurrences(finished.out, "WARN") == 2);
  CHECK_THAT(finished.err, ContainsSubstring("on h2"));
  CHECK(dir.outcome()["status"] == "finished");
}

// Prints the seconds from the fault to the next checkpoint of a new attempt.
constexpr const char* kLoseAndRestore = R"sh(
  trains_on() { tac log | sed '/launch: .*mpirun/q' >last; grep -q 'saved step' last && [ "$(grep -c ' on h[0-9] (pid' last)" = "$1" ]; }
  await() { until trains_on "$1"; do kill -0 $job || { cat log >&2; exit 1; }; sleep 0.5; done; }
  : >log
  fastnet launch --hostfile "$HOSTS_DIR/hostfile" "$@" 2>>log &
  job=$!
  await 4
  began=$(date +%s)
  eval "$FAULT"
  await 3
  echo $(($(date +%s) - began)) >seconds
  eval "$REMEDY"
  await 4
  kill -TERM $job
  wait $job
)sh";

void lose_a_host(const std::string& fault, const std::string& remedy, const std::string& layout) {
  CAPTURE(fault, layout);
  const TallyRun dir;
  dir.write("job", kLoseAndRestore);
  Process job = dir.start(
      fmt::format("FAULT='{}' REMEDY='{}' {} sh job {}", fault, remedy, on_hosts(4),
                  TallyRun::train(layout == "sync", layout == "per-node" ? "rounds" : "shared")));
  const Finished finished = job.wait(240);
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  fmt::print("{}, {}: {} s\n", fault, layout, std::stoi(dir.read("seconds")));
  CHECK(std::stoi(dir.read("seconds")) < 60);
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["workers"] == 4);
  CHECK((dir.read("last").find("one on each node") != std::string::npos) == (layout == "per-node"));
  dir.finish_and_check();
}

void lose_each_host(const std::string& layout) {
  const std::string fault = GENERATE("--kill", "--cut");
  const int victim = GENERATE(1, 2, 3, 4);
  lose_a_host(fmt::format(R"(bash "$HOSTS" {} {})", fault, victim),
              fmt::format(R"(bash "$HOSTS" --restore {})", victim), layout);
}

TEST_CASE("launch outlives any one of four hosts, and takes it back", "[.slow][hosts]") {
  SKIP_UNLESS(can_simulate_hosts(), "network namespaces cannot be made");
  SECTION("per-node") { lose_each_host("per-node"); }
  SECTION("one master") { lose_each_host("one master"); }
  SECTION("sync") { lose_each_host("sync"); }
}

TEST_CASE("launch follows its hostfile", "[.slow][hosts]") {
  SKIP_UNLESS(can_simulate_hosts(), "network namespaces cannot be made");
  lose_a_host(R"(sed -i 1d "$HOSTS_DIR/hostfile")", R"(echo 10.9.0.1 >>"$HOSTS_DIR/hostfile")",
              "per-node");
}

}  // namespace
}  // namespace fastnet::test
