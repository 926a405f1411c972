// The loops on a device with asynchronous queues, and with faults injected. See rank.cpp.

#include <fmt/core.h>

#include <map>
#include <sstream>

#include "fastnet/strategy/buckets.h"
#include "fastnet/strategy/ps/connections.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

std::string lazily(const std::string& variables, const std::string& settings,
                   const std::string& launcher = "") {
  return fmt::format("{} SETTINGS='{}' {} test_train rank", variables, settings, launcher);
}

TEST_CASE("no transport lets a buffer race with the device's queues") {
  const Workspace dir;
  dir.succeed(train_into("plain") + "--device cpu --epochs 2 --deterministic");
  const auto check = [&dir](const std::string& run, int gpus, int ranks, const std::string& more) {
    INFO(run);
    const std::string variables = fmt::format("RUN={} GPUS={}", run, gpus);
    const std::string settings = "epochs=2 deterministic=true buckets=3 save-every=5 " + more;
    Finished finished = dir.succeed(lazily(variables, settings, ranks > 1 ? mpirun(ranks) : ""));
    CHECK(dir.same_bits("plain", run));
    CHECK(dir.metrics(run).back()["test_loss"] == dir.metrics("plain").back()["test_loss"]);
    // A snapshot that a later update had overtaken would differ.
    CHECK(dir.read(run + "/step-000000020/weights.safetensors") ==
          dir.read("single/step-000000020/weights.safetensors"));
    return finished;
  };
  check("single", 1, 1, "");
  check("streamed", 1, 1, "resident-mb=0");
  check("device", 0, 2, "transport=device chunk-bytes=1001");
  CHECK_THAT(check("ipc", 1, 2, "").err, ContainsSubstring("ranks 0, 1 share a lazy device GPU-0"));
  CHECK_THAT(check("ipc-apart", 2, 2, "resident-mb=0").err,
             ContainsSubstring("rank 1 uses a lazy device GPU-1"));
  CHECK(dir.outcome("ipc-apart")["transport"] == "ipc");

  check("shards", 1, 3, "masters=2");
  check("shards-staged", 1, 3, "masters=2 transport=host factors=on chunk-bytes=1001");
  check("sync", 1, 1, "mode=sync transport=host");

  const Finished staged = check("staged", 1, 2, "transport=device chunk-bytes=1001");
  CHECK_THAT(staged.err, ContainsSubstring("is not CUDA-aware"));
  CHECK(dir.outcome("staged")["transport"] == "host");

  dir.succeed(train_into("stopped") + "--device cpu --epochs 2 --deterministic --stop-after 20");
  CHECK(dir.read("stopped/latest/weights.safetensors") ==
        dir.read("single/step-000000020/weights.safetensors"));
}

TEST_CASE("a program that starts and ends MPI itself can train, more than once") {
  const Workspace dir;
  dir.succeed("SETTINGS=epochs=1 " + mpirun(3) + "test_train 'rank with its own MPI'");
  for (const char* run : {"run", "second"}) {
    CHECK(dir.outcome(run)["status"] == "finished");
    CHECK(dir.outcome(run)["workers"] == 2);
  }
}

TEST_CASE("each sample counts once in an epoch and once in a test") {
  const Workspace dir;
  dir.succeed(lazily("FAULT=tally", "epochs=3 test-every=1000", mpirun(4)));
  std::map<std::string, int> counts;
  for (int rank = 0; rank < 4; ++rank) {
    std::istringstream lines(dir.read(fmt::format("tally-{}", rank)));
    for (std::string line; std::getline(lines, line);) ++counts[line];
  }
  CHECK(counts.size() == 3 * kTrainSamples + kTestSamples);
  CHECK(std::ranges::all_of(counts, [](const auto& entry) { return entry.second == 1; }));
  CHECK(dir.outcome()["samples"] == 3 * kTrainSamples);
}

TEST_CASE("a gradient that is not finite is not applied, and repeats stop the run") {
  const Workspace dir;
  const std::string settings = "epochs=2 rule=dana-gap deterministic=true";
  CHECK_THAT(dir.succeed(lazily("RUN=pair FAULT=nan-once", settings, mpirun(2))).err,
             ContainsSubstring("step 3: the gradient of rank 1 is not finite"));
  CHECK(dir.outcome("pair")["updates_rejected"] == 1);
  CHECK(dir.outcome("pair")["samples"] == 2 * kTrainSamples - 8);
  dir.succeed(lazily("RUN=single FAULT=nan-once VICTIM=0", settings));
  CHECK(dir.same_bits("single", "pair"));

  const Finished failed = dir.run(lazily("FAULT=nan VICTIM=2", "epochs=100000", mpirun(3)));
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err,
             ContainsSubstring("the gradient of rank 2 is not finite, 3 times in a row"));
  CHECK(dir.outcome()["status"] == "failed");
}

TEST_CASE("a worker's fault ends the job, and is reported once") {
  const Workspace dir;
  const Finished failed = dir.run(lazily("FAULT=throw", "epochs=100000", mpirun(3)));
  CHECK(failed.status == 1);
  CHECK(occurrences(failed.err, "error: rank 1: a kernel failed") == 1);
  CHECK(dir.outcome()["reason"] == "rank 1: a kernel failed");
}

TEST_CASE("under ULFM a worker may die at any point") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const auto [fault, transport, lost] = GENERATE(table<std::string, std::string, int>(
      {{"die-computing", "ipc", 1}, {"die-sending", "device", 1}, {"die-at-the-end", "host", 0}}));
  INFO(fault);
  const Workspace dir;
  const Finished finished = dir.run(
      lazily("FAULT=" + fault, "epochs=40 save-every=1000 chunk-bytes=1001 transport=" + transport,
             mpirun(3, "--with-ft ulfm")));
  CHECK(occurrences(finished.err, "worker rank 1 is lost") == lost);
  CHECK(dir.outcome()["status"] == "finished");
  CHECK(dir.outcome()["workers_lost"] == lost);
  CHECK(dir.outcome()["samples"] == 40 * kTrainSamples);
}

TEST_CASE("a test that outlasts the deadlines trips none") {
  const Workspace dir;
  // 37 batches of 50 ms each.
  const std::string settings = "epochs=1 batch-size=1 rate-scale=0.1 test-every=50 stop-after=60 ";
  dir.succeed(lazily("FAULT=slow-test VICTIM=0", settings + "worker-timeout=1 master-timeout=1",
                     mpirun(3)));
  CHECK(dir.outcome()["steps"] == 60);
  CHECK(dir.outcome()["workers_lost"] == 0);
  CHECK(dir.outcome()["gradients_discarded"] == 0);
}

TEST_CASE("a worker ten times slower shows in the log, and its staleness can be capped") {
  const Workspace dir;
  const std::string settings = "epochs=10 test-every=1000 save-every=1000 report-every=1000";
  dir.succeed(lazily("RUN=free FAULT=slow", settings, mpirun(4)));
  const Json report = dir.metrics("free").back();
  CHECK(report["worker_staleness"][0] > report["worker_staleness"][1]);
  CHECK(report["max_staleness"] > 4);
  CHECK(dir.outcome("free")["test_accuracy"] > 0.9);

  dir.succeed(lazily("FAULT=slow", settings + " max-staleness=4", mpirun(4)));
  CHECK(dir.metrics().back()["max_staleness"] <= 4);
  CHECK(dir.outcome()["gradients_discarded"] > 0);
  CHECK(dir.outcome()["samples"] == 10 * kTrainSamples);
}

TEST_CASE("the bucket count follows the placement") {
  using dist::Transport;
  const dist::RankInfo cpu{.host = "a"};
  const dist::RankInfo gpu0{.host = "a", .gpu_uuid = "0"};
  const dist::RankInfo gpu1{.host = "a", .gpu_uuid = "1"};
  constexpr size_t kLarge = 125'000'000;
  CHECK(training::choose_buckets(1'000'000, std::vector{gpu0, gpu1}, Transport::host) == 1);
  CHECK(training::choose_buckets(kLarge, std::vector{cpu, cpu}, Transport::host) == 1);
  CHECK(training::choose_buckets(kLarge, std::vector{gpu0}, Transport::ipc) == 2);
  CHECK(training::choose_buckets(kLarge, std::vector{gpu0, gpu0}, Transport::device) == 1);
  CHECK(training::choose_buckets(kLarge, std::vector{gpu0, gpu0}, Transport::host) > 2);
  CHECK(training::choose_buckets(kLarge, std::vector{gpu0, gpu1}, Transport::ipc) > 2);
}

}  // namespace
}  // namespace fastnet::test
