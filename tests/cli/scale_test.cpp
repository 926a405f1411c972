// Several masters, factors, synchronous training, and several hosts.

#include <fmt/core.h>

#include <cmath>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/cli/runs.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

// The largest difference between two runs' weights.
void check_masters_and_factors(const std::string& device, double rounding) {
  const Workspace dir;
  const std::string flags = device + "--epochs 3 --deterministic --rule dana-gap --clip-ratio 1.1 ";
  dir.succeed(train_into("single") + flags);
  dir.succeed(mpirun(3) + train() + flags + "--masters 2 --buckets 2 --stop-after 17");
  dir.succeed(mpirun(4) + kResume + device + "--masters 3 --transport device");
  CHECK(dir.same_bits("single", "run"));
  CHECK(dir.metrics().back()["test_loss"] == dir.metrics("single").back()["test_loss"]);

  dir.succeed(mpirun(3) + train_into("factors") + flags + "--masters 2 --factors on");
  CHECK(distance(dir, "single", "factors") < rounding);
}

TEST_CASE("with one worker, the weights do not depend on the masters or on factors") {
  check_masters_and_factors("--device cpu ", 1e-6);
}

TEST_CASE("the weights do not depend on the masters or on factors on the GPU", "[gpu][scale]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_masters_and_factors("--device cuda ", 2e-3);
}

TEST_CASE("synchronous ranks match one rank with their batches joined, and may change in number") {
  const Workspace dir;
  const std::string flags = "--device cpu --epochs 3 --crop random ";
  dir.succeed(train_into("single") + flags);
  // The last batch of an epoch leaves the third rank one sample, and the fourth none.
  dir.succeed(mpirun(4) +
              "fastnet train net.cfg --data data --checkpoint-dir run --threads 1 --batch-size 2 "
              "--mode sync --buckets 2 --stop-after 17 " +
              flags);
  CHECK_THAT(dir.refuse(mpirun(3) + kResume + "--device cpu --batch-size 2"),
             ContainsSubstring("rather than 8"));
  dir.succeed(mpirun(3) + kResume + "--device cpu --stop-after 29");  // shares of 2, 3 and 3
  dir.succeed(mpirun(2) + kResume + "--device cpu");
  CHECK(dir.outcome()["samples"] == 3 * kTrainSamples);
  CHECK(distance(dir, "single", "run") < 1e-5);
}

TEST_CASE("one synchronous rank goes through NCCL on the GPU", "[gpu][scale]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  const Workspace dir;
  const std::string flags = "--device cuda --deterministic --epochs 2 ";
  dir.succeed(train_into("single") + flags);
  const Finished finished = dir.succeed(train() + flags + "--mode sync --buckets 2");
  CHECK(dir.same_bits("single", "run"));
  SKIP_UNLESS(finished.err.find("libnccl") == std::string::npos, "NCCL is not installed");
  CHECK(dir.outcome()["transport"] == "nccl");
}

TEST_CASE("impossible numbers of masters are refused") {
  const Workspace dir;
  CHECK_THAT(dir.refuse(train() + "--masters 2"), ContainsSubstring("more than 2 ranks"));
  CHECK_THAT(dir.refuse(train() + "--masters 2 --mode sync"), ContainsSubstring("no masters"));
  CHECK_THAT(dir.refuse(train() + "--mode fast"), ContainsSubstring("async or sync"));
}

TEST_CASE("doctor predicts that a full link caps one master") {
  const Workspace dir;
  // A batch of 8 moves 13312 bytes each way, which takes 1 ms at this speed.
  const Json found = Json::parse(dir.succeed("fastnet doctor net.cfg --input 1x6x6 --classes 3 "
                                             "--batch-size 8 --device cpu --step-ms 2 "
                                             "--link-gbits 0.106496 --no-factors --gpus 16 --json")
                                     .out);
  CHECK(found["predicted_flags"][1] == "--masters 1");
  CHECK(found["predicted_images_per_second"][1].get<double>() == Approx(7500).margin(500));
  CHECK(found["predicted_images_per_second"][2] > 10000);
}

TEST_CASE("doctor predicts that node masters scale ResNet-50, and bear stragglers") {
  const Workspace dir;
  const auto efficiency = [&dir](const std::string& layout, const std::string& flags) {
    const Json found = Json::parse(
        dir.succeed(fmt::format("fastnet doctor '{}/configs/resnet50.cfg' --input 3x224x224 "
                                "--classes 1000 --device cpu --step-ms 32 --link-gbits 100 "
                                "--gpus 256 --gpus-per-node 8 --json {}",
                                source_dir(), flags))
            .out);
    const auto layouts = found["predicted_flags"].get<std::vector<std::string>>();
    const size_t row = std::ranges::find(layouts, layout) - layouts.begin();
    return found["predicted_images_per_second"].at(row).get<double>() / (256 * 128 / 0.032);
  };
  CHECK(efficiency("--masters per-node", "") > 0.95);
  // The mean step is then 1.2 times as long, and the slowest of 256 nearly always 5 times.
  const std::string stragglers = "--straggler-probability 0.05 --straggler-factor 5";
  CHECK(efficiency("--masters per-node", stragglers) == Approx(1 / 1.2).margin(0.04));
  CHECK(efficiency("--mode sync", stragglers) == Approx(1 / 5.0).margin(0.03));
}

std::string on_hosts(int count) {
  return fmt::format("bash '{}/tests/cli/fixtures/hosts' {} 200mbit ", source_dir(), count);
}

TEST_CASE("each pair of ranks gets its own transport", "[.slow][hosts]") {
  const Workspace dir;
  SKIP_UNLESS(dir.run(on_hosts(1) + "true").status == 0, "network namespaces cannot be made");
  dir.succeed(on_hosts(2) + "mpirun -n 5 " + train() + "--device cpu --masters 2 --epochs 10");
  CHECK(dir.outcome()["transport"] == "ipc+device");
  CHECK(dir.outcome()["samples"] == 10 * kTrainSamples);
  CHECK(dir.outcome()["test_accuracy"] > 0.9);
}

TEST_CASE("synchronous ranks on slow links match one rank, and end in order", "[.slow][hosts]") {
  const Workspace dir;
  SKIP_UNLESS(dir.run(on_hosts(1) + "true").status == 0, "network namespaces cannot be made");
  dir.edit("net.cfg", "outputSize=16", "outputSize=512");  // MPI sums a small buffer another way
  const std::string flags = "--device cpu --stop-after 4 ";
  dir.succeed(train_into("single") + flags);
  const Finished finished =
      dir.succeed(on_hosts(5) +
                  "mpirun -n 5 fastnet train net.cfg --data data --checkpoint-dir run --threads 1 "
                  "--mode sync --global-batch-size 8 " +
                  flags);
  CHECK(distance(dir, "single", "run") < 1e-5);
  CHECK_THAT(finished.err, !ContainsSubstring("MPI_ABORT"));
}

TEST_CASE("when a host's link is cut, the job ends and then resumes", "[.slow][hosts]") {
  const int host = GENERATE(1, 2, 3);  // of rank 0, of the other master, of the worker
  const Workspace dir;
  SKIP_UNLESS(dir.run(on_hosts(1) + "true").status == 0, "network namespaces cannot be made");
  dir.write("job",
            fmt::format("(until [ -e run/latest ]; do sleep 0.1; done; ip link set v{} down) &\n"
                        "exec mpirun -n 3 {} --device cpu --masters 2 --epochs 10000000 "
                        "--worker-timeout 10 --master-timeout 10\n",
                        host, train()));
  // mpirun gives up on a host only if its keep-alive probes fail before it has anything to send.
  const std::string probes =
      "PRTE_MCA_oob_tcp_keepalive_time=2 PRTE_MCA_oob_tcp_keepalive_intvl=1 "
      "PRTE_MCA_oob_tcp_keepalive_probes=2 ";
  CHECK_THAT(dir.start(probes + on_hosts(3) + "sh job").wait(60).err,
             ContainsSubstring(fmt::format("on node h{}", host)));

  dir.finish_and_count();
}

}  // namespace
}  // namespace fastnet::test
