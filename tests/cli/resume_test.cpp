// Stopping, resuming and fine-tuning, on one rank.

#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "fastnet/checkpoint/run_directory.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

std::string on_cpu(const std::string& run = "run") { return train_into(run) + "--device cpu "; }
std::string resume() { return "fastnet train --resume run --device cpu --threads 1 "; }

std::vector<float> tensor(const Workspace& dir, const std::string& run, const std::string& name) {
  return checkpoint::find_tensor(checkpoint::load(dir / run).checkpoint.weights, name)->values;
}

TEST_CASE("a run that is stopped mid-epoch and resumed equals an unbroken one") {
  const std::string rule = GENERATE("auto", "dana", "dana-gap --clip-ratio 1.1");
  const std::string flags =
      "--epochs 3 --seed 7 --deterministic --crop random --mirror --rule " + rule;
  const Workspace dir;
  dir.succeed(on_cpu("whole") + flags);
  dir.succeed(on_cpu() + flags + " --stop-after 0");
  CHECK(dir.has("run/step-000000000/weights.safetensors"));
  CHECK_THAT(dir.succeed(on_cpu() + flags + " --stop-after 17").err,
             ContainsSubstring("resuming from run/step-000000000"));
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["steps"] == 17);
  CHECK_FALSE(dir.same_bits("whole", "run"));
  dir.succeed(
      "sh -c 'cd / && exec fastnet train --resume \"$OLDPWD/run\" --device cpu --threads 1'");
  CHECK(dir.same_bits("whole", "run"));
  CHECK(dir.outcome() == dir.outcome("whole"));
}

TEST_CASE("a finished run stays as it is, until a larger --epochs extends it") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--epochs 2 --keep 1 --test-every 1000");
  const Json finished = dir.outcome();
  dir.succeed(resume());
  CHECK(dir.outcome() == finished);
  CHECK(dir.metrics().size() == 2);
  CHECK_THAT(dir.refuse(resume() + "--epochs 1"), ContainsSubstring("has begun epoch 2"));
  CHECK_THAT(dir.succeed(resume() + "--epochs 5").err,
             ContainsSubstring("--epochs is 5, but was 2"));
  CHECK(dir.outcome()["samples"] == 5 * kTrainSamples);
  CHECK_FALSE(dir.has("run/step-000000052"));  // --keep was remembered
}

TEST_CASE("a mismatched resume is refused by name, and changes nothing") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--stop-after 5");
  const Json stopped = dir.outcome();
  CHECK_THAT(dir.refuse(resume() + "--seed 1"), ContainsSubstring("--seed is 1, but was 0"));
  CHECK_THAT(dir.refuse(resume() + "--batch-size 4"), ContainsSubstring("--batch-size is 4"));
  dir.write_data("more", kTrainSamples + 1);
  CHECK_THAT(dir.refuse(resume() + "--data more"), ContainsSubstring("training samples differ"));
  dir.write_data("two", kTrainSamples, 2);
  CHECK_THAT(dir.refuse(resume() + "--data two"), ContainsSubstring("2 classes, but had 3"));
  dir.edit("net.cfg", "outputSize=16", "outputSize=32");
  CHECK_THAT(dir.refuse(on_cpu()), ContainsSubstring("fc2") && ContainsSubstring("32"));
  CHECK(dir.outcome() == stopped);

  std::filesystem::create_directory(dir / "empty");
  CHECK_THAT(dir.refuse("fastnet train --resume empty"), ContainsSubstring("holds no checkpoint"));
  CHECK_THAT(dir.refuse("fastnet train --resume none"), ContainsSubstring("no such run"));
  CHECK_THAT(dir.refuse("fastnet train --resume run/latest"), ContainsSubstring("one checkpoint"));
  CHECK_THAT(dir.refuse(train_into("run/latest")), ContainsSubstring("one checkpoint"));
  CHECK(std::filesystem::is_empty(dir / "empty"));
  CHECK_FALSE(dir.has("none"));
  CHECK_FALSE(dir.has("run/latest/.lock"));
  dir.finish_and_count();
}

TEST_CASE("a renamed class is refused") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--stop-after 5");
  checkpoint::Checkpoint saved = checkpoint::load(dir / "run").checkpoint;
  saved.classes[1] = "cat";
  checkpoint::RunDirectory(dir / "run", 0).save(saved);
  CHECK_THAT(dir.refuse(resume()), ContainsSubstring(R"(the class "1" where it had "cat")"));
}

TEST_CASE("a damaged checkpoint is named, and the one before it is used") {
  const Workspace dir;
  const std::string flags = "--epochs 3 --deterministic ";
  dir.succeed(on_cpu("whole") + flags);
  dir.succeed(on_cpu() + flags + "--stop-after 30");
  std::string weights = dir.read("run/step-000000030/weights.safetensors");
  weights[weights.size() / 2] ^= 1;
  dir.write("run/step-000000030/weights.safetensors", weights);
  CHECK_THAT(dir.succeed(resume()).err, ContainsSubstring("step-000000030/weights.safetensors") &&
                                            ContainsSubstring("resuming from run/step-000000026"));
  CHECK(dir.same_bits("whole", "run"));
  CHECK(dir.metrics().size() == dir.metrics("whole").size());
}

TEST_CASE("a save that cannot be written is reported, and the last checkpoint stays") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--keep 1 --stop-after 5");
  const Finished failed = dir.run(fmt::format("sh -c 'ulimit -f 8 && exec {}'", resume()));
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring(".safetensors") && ContainsSubstring("File too large"));
  CHECK(dir.outcome()["status"] == "failed");
  dir.finish_and_count();
  CHECK_THAT(dir.refuse(on_cpu("net.cfg/run")), ContainsSubstring("net.cfg/run"));
}

TEST_CASE("a run holds its directory, and a signal saves and stops it") {
  const int signal = GENERATE(SIGUSR1, SIGINT, SIGTERM);
  const Workspace dir;
  dir.succeed(on_cpu() + "--epochs 1");
  Process run = dir.start(on_cpu() + "--epochs 1000000");
  dir.wait_for_progress();
  CHECK(dir.outcome()["status"] == "running");
  CHECK_THAT(dir.refuse(on_cpu()), ContainsSubstring("locked"));
  run.signal(signal);
  CHECK(run.wait().status == 0);
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["steps"] == checkpoint::load(dir / "run").checkpoint.step);
  dir.finish_and_count();
}

TEST_CASE("--max-minutes saves and stops") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--epochs 1000000 --max-minutes 0.003");
  CHECK(dir.outcome()["reason"] == "--max-minutes have passed");
  dir.finish_and_count();
}

TEST_CASE("rates edited in the params file take effect on resuming, and are logged") {
  const Workspace dir;
  dir.write("params.cfg", "[fc2]\nepsW=0.004\n");
  dir.succeed(on_cpu() + "--layer-params params.cfg --stop-after 5");
  dir.edit("params.cfg", "0.004", "0");
  const std::string log = dir.succeed(resume() + "--stop-after 10").err;
  CHECK_THAT(log, ContainsSubstring("fc2.weight now has rate 0,") &&
                      ContainsSubstring("(was rate 0.004,"));
  CHECK(occurrences(log, "now has") == 1);
  // With the file gone, the checkpoint's copy serves.
  std::filesystem::remove(dir / "params.cfg");
  dir.succeed(resume() + "--stop-after 12");
  CHECK(tensor(dir, "run", "fc2.weight") == tensor(dir, "run/step-000000005", "fc2.weight"));
  CHECK(tensor(dir, "run", "fc3.weight") != tensor(dir, "run/step-000000005", "fc3.weight"));
}

TEST_CASE("--init-from takes the layers that match, and lists the rest") {
  const Workspace dir;
  dir.succeed(on_cpu("source") + "--epochs 1");
  dir.edit("net.cfg", "outputSize=16", "outputSize=32");
  dir.succeed(on_cpu("fresh") + "--stop-after 0");
  const std::string log = dir.succeed(on_cpu() + "--init-from source --stop-after 0").err;
  CHECK_THAT(log, ContainsSubstring("fc2.weight is 32x128 here but 16x128 there") &&
                      ContainsSubstring("layer fc3 starts afresh"));
  CHECK(tensor(dir, "run", "conv1.weight") == tensor(dir, "source", "conv1.weight"));
  for (const char* name : {"fc2.weight", "fc3.weight", "fc3.bias"}) {
    CHECK(tensor(dir, "run", name) == tensor(dir, "fresh", name));
  }
  dir.edit("net.cfg", "[conv1]", "[first]");
  CHECK_THAT(dir.refuse(on_cpu("other") + "--init-from source"),
             ContainsSubstring("no layer matches"));
}

// Two workers trained it for 17 steps. It must never be made again.
TEST_CASE("a run of format version 1 is scored and resumed") {
  const Workspace dir;
  std::filesystem::copy(source_dir() + "/tests/cli/fixtures/run-v1", dir / "run",
                        std::filesystem::copy_options::recursive);
  const Json scores =
      Json::parse(dir.succeed("fastnet eval run --data data --device cpu --json").out);
  CHECK(scores["loss"].get<double>() == Approx(0.00147221).epsilon(1e-4));
  const Finished resumed =
      dir.succeed(mpirun(3) + "fastnet train --resume run --data data --device cpu --rule dana");
  CHECK(occurrences(resumed.err, "start from zero") == 0);
  CHECK(dir.outcome()["samples"] == 3 * kTrainSamples);
}

}  // namespace
}  // namespace fastnet::test
