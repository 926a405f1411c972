// Seeded kills, freezes and signals, in every mode and in rounds, with and without `fastnet
// launch`.

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "fastnet/core/random.h"
#include "tests/cluster/tally.h"
#include "tests/support/catch.h"
#include "tests/support/nodes.h"

namespace fastnet::test {
namespace {

constexpr uint64_t kTrialsPerRun = 8;

enum class Mode { single, async, two_masters, sync, per_node };

// Every other run is in rounds and under Muon, and has node masters in place of sync mode.
bool in_rounds(uint64_t seed) { return seed / kTrialsPerRun % 2 == 1; }

Mode mode_of(uint64_t seed) {
  const auto mode = static_cast<Mode>(seed % 4);
  return mode == Mode::sync && in_rounds(seed) ? Mode::per_node : mode;
}

struct Trial {
  explicit Trial(uint64_t seed) : random(seed), mode(mode_of(seed)), rounds(in_rounds(seed)) {}

  std::string rule() {
    if (!rounds) return "shared";
    const double quorum = std::array{0.0, 0.6, 1.0}[random.below(3)];
    const int accumulate = mode == Mode::single || random.below(4) == 0 ? 3 : 1;
    return fmt::format("rounds --set spare.optimizer=muon --quorum {} --accumulate {}", quorum,
                       accumulate);
  }

  std::string masters() const {
    if (mode == Mode::per_node) return "per-node";
    return mode == Mode::two_masters ? "2" : "1";
  }

  std::string command(const Workspace& dir) {
    const std::string transport = std::array{"ipc", "device", "host"}[random.below(3)];
    const std::string flags = fmt::format(
        "{} --transport {} --masters {} --worker-timeout 1.5 --master-timeout 3 --startup-timeout "
        "10",
        TallyRun::train(mode == Mode::sync, rule()), transport, masters());
    if (launched) {
      const int workers = mode == Mode::single ? 1 : mode == Mode::sync ? 3 : 2;
      return fmt::format("fastnet launch --host-timeout 2 --workers {} {}{}", workers,
                         ulfm ? "" : "--no-ulfm ", flags);
    }
    const std::string mpi_flags = ulfm ? "--with-ft ulfm" : "";
    return (two_nodes ? on_two_nodes(dir, mpi_flags) : mpirun(ranks, mpi_flags)) + "fastnet " +
           flags;
  }

  void nap(int most_milliseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(1000 * most_milliseconds)));
  }

  Random random;
  Mode mode;
  bool rounds;
  bool launched = random.below(2) == 0;
  bool two_nodes = mode == Mode::per_node && !launched && can_rename_hosts();
  int ranks = std::array{1, 3, 4, 3, two_nodes ? 5 : 3}[static_cast<int>(mode)];
  bool ulfm = random.below(2) == 0 && has_ulfm();
  int victim = static_cast<int>(random.below(ranks + 1)) - 1;  // a rank, or the command itself
  int signal = std::array{
      SIGKILL, SIGKILL, SIGKILL, SIGSTOP, SIGSTOP, SIGTERM, SIGINT, SIGUSR1}[random.below(8)];
  bool early = random.below(5) == 0 && victim >= 0 && signal == SIGKILL;  // during start-up
  // Nothing could end a job whose only process, or whose launcher, stayed frozen.
  bool thaws = random.below(3) == 0 || victim < 0 || (ranks == 1 && !launched);
};

double seconds_since_outcome(const TallyRun& dir) {
  const auto written = std::filesystem::last_write_time(dir / "run/outcome.json");
  return std::chrono::duration<double>(std::chrono::file_clock::now() - written).count();
}

void run_trial(const TallyRun& dir, uint64_t seed, double most_lingering_seconds) {
  Trial trial(seed);
  const std::string command = trial.command(dir);
  CAPTURE(seed, command, trial.victim, trial.signal, trial.early, trial.thaws);
  const int64_t step_before = dir.saved_step();
  Process job = dir.start(command);
  if (!trial.early) job.wait_for_log("saved step");
  int pid = job.pid();
  if (trial.victim >= 0)
    wait_until([&] { return (pid = job.rank_pid(trial.victim)) != 0; }, "the rank");
  trial.nap(trial.early ? 200 : 50);
  kill(pid, trial.signal);
  if (trial.signal == SIGSTOP && trial.thaws) {
    trial.nap(2500);
    kill(pid, SIGCONT);
  }

  // A supervised job must get over the loss of any rank by itself.
  const bool lost =
      trial.victim >= 0 && (trial.signal == SIGKILL || (trial.signal == SIGSTOP && !trial.thaws));
  if (trial.launched && lost) {
    job.wait_for_log("; restarting");
    wait_until(
        [&job] {
          const std::string log = job.log();
          return log.find("saved step", log.rfind("; restarting")) != std::string::npos;
        },
        "training to go on");
  }
  trial.nap(100);
  job.signal(SIGUSR1);
  const Finished finished = job.wait();
  CAPTURE(finished.err.substr(finished.err.size() - std::min<size_t>(finished.err.size(), 3000)));
  CHECK(dir.saved_step() >= step_before);
  CHECK_THAT(finished.err, !ContainsSubstring("damaged"));
  if (trial.launched && lost) CHECK(finished.status == 0);
  const bool wrote_outcome = dir.outcome()["status"] != "running" && !trial.early;
  if (wrote_outcome) CHECK(seconds_since_outcome(dir) < most_lingering_seconds);
}

// A sample that one trial lost or repeated stays so in the tally, so not every trial is counted.
void soak(uint64_t first_seed, uint64_t end_seed, double most_lingering_seconds) {
  for (uint64_t first = first_seed, end = 0; first < end_seed; first = end) {
    end = std::min(end_seed, (first / kTrialsPerRun + 1) * kTrialsPerRun);
    const TallyRun dir;
    dir.succeed("fastnet " + TallyRun::train() + "--stop-after 1");
    for (uint64_t seed = first; seed < end; ++seed) {
      run_trial(dir, seed, most_lingering_seconds);
    }
    INFO("after the seeds from " << first);
    dir.finish_and_check();
  }
}

TEST_CASE("a few seeded faults lose no run and no sample") { soak(0, 4, kDeadlineSeconds); }

TEST_CASE("a few seeded faults lose no sample in rounds, node sums or Muon") {
  soak(8, 12, kDeadlineSeconds);
}

// FASTNET_SOAK=FIRST:END runs those seeds only, so that several copies can share the work.
TEST_CASE("1000 seeded faults lose no run and no sample", "[.slow][soak]") {
  const char* variable = std::getenv("FASTNET_SOAK");  // NOLINT(concurrency-mt-unsafe)
  const std::string seeds = variable != nullptr ? variable : "0:1000";
  soak(std::stoul(seeds), std::stoul(seeds.substr(seeds.find(':') + 1)), 15);
}

}  // namespace
}  // namespace fastnet::test
