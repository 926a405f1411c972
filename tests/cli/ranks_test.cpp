// Jobs of several ranks, when nothing dies.

#include <fmt/core.h>

#include "fastnet/runtime/process.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

// Each launch takes over the run from the last, mid-epoch, with another transport.
void check_transports(const std::string& flags) {
  const Workspace dir;
  const std::string common = flags + " --epochs 3 --deterministic --crop random --mirror ";
  dir.succeed(train_into("single") + common);
  int steps = 0;
  for (const char* transport : {"device", "host", "ipc"}) {
    steps += 11;
    dir.succeed(fmt::format("{}{}{}--transport {} --stop-after {}", mpirun(2), train(), common,
                            transport, steps));
    CHECK(dir.outcome()["transport"] == transport);
  }
  dir.succeed(train() + common);
  CHECK(dir.same_bits("single", "run"));
}

TEST_CASE("one worker gives a single process's bits over every transport") {
  check_transports("--device cpu --buckets 2 --chunk-bytes 1001");
}

TEST_CASE("one worker gives a single process's bits over every transport on the GPU", "[gpu]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_transports("--device cuda --buckets 3");
}

// The kernels of this network run for long after their launch, and its messages are large.
TEST_CASE("slow kernels do not race with transfers on the GPU", "[gpu]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  const Workspace dir;
  dir.edit("net.cfg", "numFilter=8", "numFilter=512");
  dir.edit("net.cfg", "outputSize=16", "outputSize=2048");
  const std::string flags =
      "--device cuda --deterministic --rate-scale 0.001 --buckets 3 --stop-after 8 ";
  dir.succeed(train_into("single") + flags);
  for (const std::string transport : {"device", "host", "ipc"}) {
    dir.succeed(
        fmt::format("{}{}{}--transport {}", mpirun(2), train_into(transport), flags, transport));
    CHECK(dir.outcome(transport)["updates_rejected"] == 0);
    CHECK(dir.same_bits("single", transport));
  }
}

TEST_CASE("a rank without CUDA support makes the job stage on the host", "[gpu]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  const Workspace dir;
  const std::string command = train() + "--device cuda --epochs 3 --transport device";
  // Open MPI crashes if one rank has its `sm` and another its `smcuda`, so they use neither.
  const Finished finished =
      dir.succeed(mpirun(2, "--mca btl self,tcp --mca btl_tcp_if_include lo") + command +
                  " : -n 1 env OMPI_MCA_opal_cuda_support=0 " + command);
  CHECK_THAT(finished.err, ContainsSubstring("is not CUDA-aware"));
  CHECK(dir.outcome()["transport"] == "host");
  // The checkpoint means the same on the CPU.
  const Json scores = Json::parse(dir.succeed("fastnet eval run --device cpu --json").out);
  CHECK(scores["loss"].get<double>() ==
        Approx(dir.metrics().back()["test_loss"].get<double>()).margin(0.02));
}

TEST_CASE("the worker count may change, and may exceed the number of batches") {
  const Workspace dir;
  dir.succeed(mpirun(5) + train() + "--device cpu --epochs 10 --stop-after 3");
  CHECK(dir.outcome()["steps"] == 3);
  CHECK_THAT(dir.succeed(mpirun(3) + "fastnet train --resume run --device cpu").err,
             ContainsSubstring("2 workers"));
  CHECK(dir.outcome()["samples"] == 10 * kTrainSamples);
  const Json scores = Json::parse(dir.succeed("fastnet eval run --device cpu --json").out);
  CHECK(scores["accuracy"] == dir.outcome()["test_accuracy"]);
  CHECK(scores["accuracy"] > 0.9);
}

TEST_CASE("bad input is reported once for the job, with status 2") {
  const Workspace dir;
  CHECK(occurrences(dir.refuse(mpirun(3) + train() + "--epohcs 2"), "--epohcs") == 1);
  dir.write("other.cfg", dir.read("net.cfg"));
  dir.edit("other.cfg", "epsB=0.002", "epsB=0.001");
  const std::string other = "fastnet train other.cfg --data data --checkpoint-dir run --device cpu";
  CHECK(occurrences(dir.refuse(mpirun(1) + train() + "--device cpu : -n 2 " + other),
                    "other.cfg differs from the master's") == 1);
  dir.edit("net.cfg", "initW=0.05", "initW=0.1x");
  CHECK(occurrences(dir.refuse(mpirun(3) + train() + "--device cpu"), "net.cfg:21") == 1);
}

TEST_CASE("a launcher that MPI does not know is an error") {
  const Workspace dir;
  for (const std::string variable : {"PMI_SIZE=4 ", "OMPI_COMM_WORLD_SIZE=4 "}) {
    CHECK_THAT(dir.refuse(variable + train() + "--device cpu"),
               ContainsSubstring("the launcher started 4 ranks, but MPI sees 1"));
  }
  CHECK_FALSE(dir.has("run"));
}

TEST_CASE("a rank bound to one core draws a warning, and keeps its threads few") {
  SKIP_UNLESS(describe_process().cores > 1, "there is only one core");
  const Workspace dir;
  const std::string binding = "mpirun --use-hwthread-cpus --bind-to hwthread -n 2 ";
  SKIP_UNLESS(dir.run(binding + "nproc").out == "1\n1\n", "mpirun cannot bind ranks here");
  const Finished bound = dir.succeed(
      binding + "fastnet bench net.cfg --input 1x6x6 --classes 3 --device cpu --seconds 0.02");
  CHECK_THAT(bound.err, ContainsSubstring("--bind-to none"));
  CHECK_THAT(bound.out, ContainsSubstring("1 thread,"));
}

// From the first tenth of a run to its end.
void check_memory_is_flat(int ranks, const std::string& flags) {
  constexpr int64_t kSlackBytes = 2 << 20;
  const Workspace dir;
  dir.succeed((ranks > 1 ? mpirun(ranks) : "") + train() + flags);
  const std::vector<Json> reports = dir.metrics();
  const Json& early = reports[reports.size() / 10];
  const Json& late = reports.back();
  CHECK(late["device_bytes"] == early["device_bytes"]);
  CHECK(late["worker_device_bytes"] == early["worker_device_bytes"]);
#ifdef __SANITIZE_ADDRESS__
  SKIP_UNLESS(false, "ASan's own memory counts in the resident size");
#endif
  CHECK(late["host_bytes"].get<int64_t>() < early["host_bytes"].get<int64_t>() + kSlackBytes);
  for (size_t i = 0; i < late["worker_ranks"].size(); ++i) {
    CHECK(late["worker_host_bytes"][i].get<int64_t>() <
          early["worker_host_bytes"][i].get<int64_t>() + kSlackBytes);
  }
}

constexpr const char* kEvery = " --save-every 500 --test-every 500 --report-every 500";

TEST_CASE("memory stays flat") {
  check_memory_is_flat(GENERATE(1, 5), std::string("--device cpu --epochs 1000") + kEvery);
}

TEST_CASE("memory stays flat over a long run", "[.slow]") {
  check_memory_is_flat(GENERATE(1, 2, 5), std::string("--device cpu --epochs 10000") + kEvery);
}

TEST_CASE("many workers learn Fashion-MNIST nearly as well as one", "[.slow]") {
  SKIP_UNLESS(!fashion_dir().empty(), "Fashion-MNIST is not installed");
  const Workspace dir;
  dir.write("mlp.cfg",
            "[DEFAULT]\nmomW=0.9\nmomB=0.9\n"
            "[fc1]\ntype=fc\noutputSize=128\ninitW=0.0005\nepsW=linear[base=1e-5;tgtFactor=100]\n"
            "[relu1]\ntype=neuron\nneuron=relu\n"
            "[fc2]\ntype=fc\noutputSize=10\ninitW=0.1\nepsW=linear[base=0.05;tgtFactor=100]\n"
            "[softmax]\ntype=softmax\n");
  const auto accuracy = [&dir](int workers) {
    const std::string run = fmt::format("run{}", workers);
    dir.succeed(fmt::format(
        "{}fastnet train mlp.cfg --data '{}' --epochs 8 --threads 1 --checkpoint-dir {}",
        mpirun(workers + 1), fashion_dir(), run));
    CHECK(dir.metrics(run).back()["staleness"] >= 0.8 * (workers - 1));
    return dir.outcome(run)["test_accuracy"].get<double>();
  };
  const double alone = accuracy(1);
  CHECK(alone > 0.87);
  CHECK(accuracy(4) > alone - 0.01);
  CHECK(accuracy(8) > alone - 0.02);
}

}  // namespace
}  // namespace fastnet::test
