// Nodes with several GPUs, and NCCL, on the mocks of tests/mock_cuda.

#include <fmt/core.h>

#include <map>
#include <memory>
#include <utility>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/core/file.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

constexpr const char* kNoMock = "this build has no CUDA";

std::string mock(const std::string& name) {
  return fmt::format("{}/../lib/lib{}.so", bin_dir(), name);
}
bool has_mocks() { return is_file(mock("fake_gpu")); }

std::string on_real_card(const std::string& variables) {
  return fmt::format("env LD_PRELOAD={}:{} {} ", mock("several_gpus"), mock("mock_nccl"),
                     variables);
}

// Its timings stay out of the user's cache.
std::string on_fake_card(const std::string& variables) {
  return fmt::format("env LD_PRELOAD={}:{}:{} FASTNET_CACHE_DIR=$PWD {} ", mock("several_gpus"),
                     mock("mock_nccl"), mock("fake_gpu"), variables);
}

// The fake card has no convolutions, and MPI cannot reach its memory.
class FakeNode : public Workspace {
 public:
  FakeNode() {
    write("net.cfg", "[fc]\ntype=fc\noutputSize=3\ninitW=0.1\n[softmax]\ntype=softmax\n");
  }

  Finished run_ranks(int ranks, const std::string& variables, const std::string& command,
                     const std::string& mpi_flags = "") const {
    return run("OMPI_MCA_accelerator=null OMPI_MCA_btl=self,sm " + mpirun(ranks, mpi_flags) +
               on_fake_card(variables) + command);
  }
  // No kernel runs, so a run must end with the weights that it began with.
  bool weights_are_intact() const {
    succeed(train_into("first") + "--device cpu --stop-after 0");
    return read("first/latest/weights.safetensors") == read("run/latest/weights.safetensors");
  }
};

// The next case runs this one under the mocks.
TEST_CASE("misuse a GPU", "[.]") {
  const auto backend = cuda::make_backend(0);
  Device& device = backend->device();
  const Buffer on_gpu = device.allocate(1);
  const Buffer pinned = device.allocate_pinned(1);
  const std::unique_ptr<Queue> other = device.make_queue();
  const std::unique_ptr<Event> written = device.make_event();
  for (const bool waits : {false, true}) {
    int wrong = 0;
    for (uint8_t byte = 1; byte < 50; ++byte) {
      device.main_queue().copy(on_gpu.data(), &byte, 1);
      device.main_queue().record(*written);
      if (waits) other->wait(*written);
      other->copy(pinned.data(), on_gpu.data(), 1);
      other->synchronize();
      device.main_queue().synchronize();
      wrong += *pinned.as<uint8_t>() != byte ? 1 : 0;
    }
    fmt::print(stderr, "waits: {}, wrong bytes: {}\n", waits, wrong > 0);
  }
  cuda::make_backend(1)->device().main_queue().record(*written);
}

TEST_CASE("the mock shows a missing wait, and an event of another GPU", "[mock]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  CHECK_THAT(Workspace().run(on_fake_card("") + "test_cluster 'misuse a GPU'").err,
             ContainsSubstring("waits: false, wrong bytes: true") &&
                 ContainsSubstring("waits: true, wrong bytes: false") &&
                 ContainsSubstring("on GPU 1 records an event of another GPU"));
}

TEST_CASE("each worker gets a GPU of its own, beside two masters", "[mock]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const FakeNode dir;
  const Finished finished = dir.run_ranks(10, "", train() + "--epochs 2 --masters 2");
  REQUIRE_THAT(finished.out + finished.err, ContainsSubstring("finished after"));
  CHECK_THAT(finished.err, ContainsSubstring("ranks 0, 8 share GPU 0") &&
                               ContainsSubstring("ranks 1, 9 share GPU 1"));
  CHECK(occurrences(finished.err, " uses GPU ") == 6);
  CHECK(dir.outcome()["transport"] == "ipc");
  CHECK(dir.weights_are_intact());
}

TEST_CASE("a link between GPUs that is refused, or moves nothing, gives way", "[mock]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const auto [peers, why] = GENERATE(std::pair("MOCK_PEERS=refused", "peer access"),
                                     std::pair("MOCK_PEERS=silent", "IOMMU"));
  const FakeNode dir;
  CHECK_THAT(dir.run_ranks(2, peers, train() + "--epochs 1").err,
             ContainsSubstring("the ipc transport cannot be used") && ContainsSubstring(why));
  CHECK(dir.outcome()["status"] == "finished");
  CHECK(dir.outcome()["transport"] == "host");
  CHECK_THAT(dir.run_ranks(2, peers, "fastnet doctor --max-bytes 1024").out,
             ContainsSubstring("ipc: cannot be used") && ContainsSubstring(why));
}

TEST_CASE("exclusive-process mode is explained, by doctor too", "[mock]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const FakeNode dir;
  const auto remedy = ContainsSubstring("in exclusive-process compute mode a master cannot share");
  const Finished crowded = dir.run_ranks(3, "MOCK_GPUS=2 MOCK_EXCLUSIVE=1", train());
  CHECK(crowded.status == 1);
  CHECK_THAT(crowded.err, remedy);
  CHECK_THAT(dir.run_ranks(1, "MOCK_EXCLUSIVE=1", "fastnet doctor").out, remedy);
}

TEST_CASE("a rank that sees no GPU is named, with the effect", "[mock]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const FakeNode dir;
  dir.write("blind", R"(MOCK_GPUS=$((OMPI_COMM_WORLD_RANK == 1 ? 0 : 2)) exec "$@")");
  CHECK_THAT(
      dir.run_ranks(2, "", "sh blind " + train() + "--epochs 1").err,
      ContainsSubstring("warning: rank 1 on ") && ContainsSubstring("fp32 rather than bf16"));
}

TEST_CASE("a run under NCCL ends although an abort waits for every rank", "[mock][nccl]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const FakeNode dir;
  const Finished finished = dir.run_ranks(3, "MOCK_NCCL_NOTICES=1", train() + "--mode sync");
  INFO(finished.err);
  CHECK(finished.status == 0);
  CHECK(dir.outcome()["status"] == "finished");
  CHECK(dir.outcome()["transport"] == "nccl");
  CHECK(dir.weights_are_intact());
}

// The deadlines are at their defaults of many minutes, so none of them ends these jobs.
TEST_CASE("an error under NCCL is the one that is printed", "[mock][nccl]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const auto [variables, error] = GENERATE(table<std::string, std::string>(
      {{"MOCK_FAIL=1:cudaGraphLaunch:40", "error: rank 1: cudaGraphLaunch"},
       {"MOCK_FAIL=2:cudaGraphLaunch:40 MOCK_NCCL_NOTICES=1", "error: rank 2: cudaGraphLaunch"},
       {"MOCK_FAIL=0:cudaGraphLaunch:60 MOCK_NCCL_NOTICES=1", "error: cudaGraphLaunch"},
       {"MOCK_FAIL=1:cudaMalloc=4096:1",
        "error: rank 1: cannot allocate"},  // just before NCCL starts
       {"MOCK_FAIL=0:cudaMalloc=4096:1", "error: cannot allocate"}}));
  const FakeNode dir;
  const Finished finished =
      dir.run_ranks(3, variables, train() + "--mode sync --epochs 100000 --worker-timeout 600");
  CAPTURE(variables, finished.err);
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, ContainsSubstring(error));
  CHECK(occurrences(finished.err, "error: ") == 1);
  CHECK(dir.outcome()["status"] == "failed");
}

TEST_CASE("a rank that freezes under NCCL is named, and the run is saved", "[mock][nccl]") {
  SKIP_UNLESS(has_mocks(), kNoMock);
  const int step = GENERATE(1, 20);  // at the first, rank 0 is blocked within NCCL
  const FakeNode dir;
  const Finished finished =
      dir.run_ranks(2, fmt::format("MOCK_FREEZE=1:cudaGraphLaunch:{}", step),
                    train() + "--mode sync --deterministic --buckets 1 --worker-timeout 3");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, ContainsSubstring("error: rank 1 is silent"));
  // The kernel that cancels the last update does not run here.
  CHECK(checkpoint::load(dir / "run").checkpoint.step >= step - 1);
}

TEST_CASE("a frozen worker does not keep a finished run from ending", "[mock]") {
  SKIP_UNLESS(has_mocks() && has_ulfm(), "it takes CUDA and ULFM");
  const FakeNode dir;
  const Finished finished = dir.run_ranks(
      3, "MOCK_FREEZE=1:cudaGraphLaunch:1",
      train() + "--deterministic --worker-timeout 3 --output_dir features", "--with-ft ulfm");
  INFO(finished.err);
  CHECK(finished.status == 0);
  CHECK(dir.outcome()["workers_lost"] == 1);
  CHECK(dir.has("features/test_features.npy"));
}

TEST_CASE("on a GPU shown as four, every transport gives the weights of one card", "[gpu][mock]") {
  SKIP_UNLESS(has_gpu() && has_mocks(), "there is no GPU");
  const Workspace dir;
  const std::string flags = "--device cuda --deterministic --epochs 2 --buckets 3 ";
  const std::string four = on_real_card("MOCK_GPUS=4 MOCK_SEED=1");
  std::map<std::string, Process> jobs;  // all at once, since each is mostly start-up
  for (const std::string transport : {"ipc", "device", "host"}) {
    jobs.try_emplace(transport, dir.path(),
                     fmt::format("{}{}{}{}--masters 2 --transport {}", mpirun(3), four,
                                 train_into(transport), flags, transport));
  }
  dir.succeed(train_into("single") + flags);
  for (auto& [transport, job] : jobs) {
    const Finished finished = job.wait();
    INFO(finished.err);
    REQUIRE(finished.status == 0);
    CHECK_THAT(finished.err, ContainsSubstring("rank 2 uses GPU 2"));
    CHECK(dir.outcome(transport)["transport"] == transport);
    CHECK(dir.same_bits("single", transport));
  }
}

// A sum of two does not depend on its order.
TEST_CASE("on a GPU shown as two, NCCL gives MPI's sums, and an abort changes no weight",
          "[gpu][mock][nccl]") {
  SKIP_UNLESS(has_gpu() && has_mocks(), "there is no GPU");
  const Workspace dir;
  const std::string flags =
      "--device cuda --deterministic --mode sync --precision fp32 --buckets 1 ";
  CHECK_THAT(dir.run(mpirun(2) + on_real_card("MOCK_SEED=1 MOCK_FAIL=1:cudaGraphLaunch:20") +
                     train() + flags)
                 .err,
             ContainsSubstring("error: rank 1: cudaGraphLaunch"));
  CHECK(dir.outcome()["transport"] == "nccl");
  // The steps that were in flight are cancelled too.
  const int64_t step = checkpoint::load(dir / "run").checkpoint.step;
  CHECK(step > kStepsPerEpoch);
  CHECK(step < 20);
  dir.succeed(mpirun(2) + train_into("staged") + flags +
              fmt::format("--transport host --stop-after {}", step));
  CHECK(dir.same_bits("staged", "run"));
}

}  // namespace
}  // namespace fastnet::test
