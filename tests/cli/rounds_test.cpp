// Accumulation, rounds and Muon, through the real program.

#include "tests/cli/runs.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

TEST_CASE("accumulation and one large batch give the same weights", "[rounds]") {
  const std::string optimizer = GENERATE("adamw", "muon");
  const Workspace dir;
  dir.write_data("data", 107);  // 14 batches of 8, of which the last has 3 samples
  const std::string flags =
      "--device cpu --epochs 2 --warmup 0.3 --clip-norm 2 --ema 0.5 --optimizer " + optimizer + " ";
  dir.succeed(
      "fastnet train net.cfg --data data --batch-size 16 --threads 1 --checkpoint-dir large " +
      flags);
  const auto check = [&](const std::string& launcher, const std::string& run,
                         const std::string& how) {
    INFO(run);
    dir.succeed(launcher + train_into(run) + flags + how);
    CHECK(distance(dir, "large", run) < 1e-4);
    CHECK(dir.outcome(run)["steps"] == 28);
    CHECK(dir.outcome(run)["updates"] == 14);
    CHECK(dir.metrics(run).back()["learning_rate"] == dir.metrics("large").back()["learning_rate"]);
  };
  check("", "single", "--accumulate 2");
  check("", "sync", "--accumulate 2 --mode sync");
  check(mpirun(2), "worker", "--accumulate 2");
}

void check_resume_in_mid_round(const std::string& device) {
  const Workspace dir;
  const std::string flags =
      device +
      "--deterministic --epochs 2 --accumulate 3 --optimizer muon --set nsSteps=3 --ema 0.5 ";
  dir.succeed(train_into("unbroken") + flags);
  dir.succeed(train() + flags + "--stop-after 7");
  CHECK(dir.outcome()["updates"] == 2);
  dir.succeed(mpirun(3) + kResume + device + "--masters 2 --stop-after 17");
  dir.succeed(kResume + device);
  CHECK(dir.same_bits("unbroken", "run"));
  CHECK(dir.outcome()["updates"] == 9);
}

TEST_CASE("a save in mid-round resumes bit for bit", "[rounds]") {
  check_resume_in_mid_round("--device cpu ");
}

TEST_CASE("a save in mid-round resumes bit for bit on the GPU", "[gpu][rounds]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_resume_in_mid_round("--device cuda ");
}

TEST_CASE("Muon gets rounds, learns in them, and counts every sample across a resume", "[rounds]") {
  const Workspace dir;
  const Finished first = dir.succeed(
      mpirun(5) + train() + "--device cpu --epochs 9 --optimizer muon --masters 2 --stop-after 40");
  CHECK_THAT(first.err, ContainsSubstring("rule rounds"));
  CHECK_THAT(first.err, ContainsSubstring("only 39 updates"));
  dir.succeed(mpirun(4) + kResume + "--device cpu");
  CHECK(dir.outcome()["samples"] == 9 * kTrainSamples);
  CHECK(dir.outcome()["updates"] == 39);
  CHECK(dir.outcome()["test_accuracy"] > 0.8);
}

TEST_CASE("--round-size sets the gradients in an update, under either layout", "[rounds]") {
  const std::string layout = GENERATE("1", "per-node");
  const Workspace dir;
  dir.succeed(mpirun(3) + train() + "--device cpu --epochs 4 --round-size 4 --masters " + layout);
  CHECK(dir.outcome()["samples"] == 4 * kTrainSamples);
  // A node's sum may take in more gradients before it is closed.
  CHECK(dir.outcome()["updates"] <= kStepsPerEpoch);
  CHECK(dir.outcome()["updates"] >= (layout == "1" ? kStepsPerEpoch : 1));
}

TEST_CASE("with a full quorum nothing is stale", "[rounds]") {
  const Workspace dir;
  dir.succeed(mpirun(4) + train() + "--device cpu --epochs 3 --quorum 1");
  CHECK(dir.outcome()["updates"] == kStepsPerEpoch);
  for (const Json& line : dir.metrics()) CHECK(line["max_staleness"] == 0);
  CHECK_THAT(dir.refuse(train_into("other") + "--rule dana --quorum 0.5"),
             ContainsSubstring("needs --rule rounds"));
}

TEST_CASE("--set stays with the run, for resuming and for eval", "[rounds]") {
  const Workspace dir;
  dir.succeed(train() + "--device cpu --epochs 2 --set fc2.outputSize=5 --stop-after 5");
  dir.succeed(kResume + std::string("--device cpu --set wc=0"));
  const Json scores =
      Json::parse(dir.succeed("fastnet eval run --data data --device cpu --json").out);
  CHECK(scores["accuracy"] == dir.outcome()["test_accuracy"]);
  CHECK_THAT(dir.refuse(kResume + std::string("--set fc2.outputSize=6")),
             ContainsSubstring("outputSize"));
}

}  // namespace
}  // namespace fastnet::test
