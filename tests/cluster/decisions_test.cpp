// What `fastnet launch` and a job's start decide, on invented hosts and histories.

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "fastnet/cluster/job.h"
#include "fastnet/launch/attempt.h"
#include "fastnet/launch/plan.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/temp_dir.h"

namespace fastnet::launch {
namespace {

using cluster::Cause;
using cluster::Notice;
using test::message_of;
using Names = std::vector<std::string>;
using Verdict = Decision::Kind;

TEST_CASE("a job that may stream JPEG files gets more CUDA queues before it opens a GPU") {
  constexpr const char* kQueues = "CUDA_DEVICE_MAX_CONNECTIONS";
  const test::TempDir pipes;
  setenv("CUDA_MPS_PIPE_DIRECTORY", pipes.path().c_str(), 1);
  const auto seen_on_opening = [&](bool jpeg = true) {
    JobOptions options{.may_stream_jpeg = jpeg};
    options.compute.device = "cuda";
    options.open = [&](const ComputeOptions&, const dist::Seat&) -> OpenedBackend {
      const char* queues = std::getenv(kQueues);
      throw InputError(queues != nullptr ? queues : "unset");
    };
    return message_of([&] { cluster::run_job(options, {}, {}); });
  };
  setenv(kQueues, "4", 1);
  CHECK(seen_on_opening() == "4");
  unsetenv(kQueues);
  CHECK(seen_on_opening(false) == "unset");
  CHECK(seen_on_opening() == "32");
  unsetenv(kQueues);
  std::ofstream(pipes / "control").put('\n');  // as MPS's daemon leaves
  CHECK(seen_on_opening() == "unset");
  unsetenv("CUDA_MPS_PIPE_DIRECTORY");
}

TEST_CASE("hostfiles and Slurm's node lists are read") {
  CHECK(parse_hostfile("# ours\na slots=9\r\n\n b.example:8 # spare\nme@10.0.0.3\na\n", "f") ==
        Names{"a", "b.example", "me@10.0.0.3"});
  CHECK_THAT(message_of([] { parse_hostfile("a\n-oFlag\n", "f"); }), ContainsSubstring("f:2:"));
  CHECK_THAT(message_of([] { parse_hostfile("a b\n", "f"); }),
             ContainsSubstring("one host a line"));
  CHECK_THAT(message_of([] { parse_hostfile("# none\n", "f"); }), ContainsSubstring("no host"));
  CHECK(expand_node_list("g[08-10,3],x,r[1-2]n[7]") ==
        Names{"g08", "g09", "g10", "g3", "x", "r1n7", "r2n7"});
  for (const char* bad : {"g[1-", "g[a]", "g[0-999999999]", "g]1["}) {
    CHECK_THROWS_AS(expand_node_list(bad), InputError);
  }
}

std::vector<Host> cluster_of(int count, int gpus, bool rdma = false) {
  std::vector<Host> hosts;
  for (int i = 1; i <= count; ++i) {
    const std::vector<dist::Interface> interfaces = {
        {"virtual", "192.168.5.1", "192.168.5.0/24", 400000},  // the same address everywhere
        {"eth0", fmt::format("10.0.0.{}", i), "10.0.0.0/24", 1000},
        {"eth1", fmt::format("10.1.0.{}", i), "10.1.0.0/24", 100000}};
    hosts.push_back({fmt::format("n{}", i), {gpus, 64, rdma, interfaces}});
  }
  return hosts;
}

std::string command(const std::vector<Host>& hosts, const JobShape& job = {},
                    const LaunchOptions& options = {}, const Environment& environment = {}) {
  const Site site{
      .program = "fastnet", .environment = environment, .has_ulfm = true, .has_ucx = true};
  return make_plan(hosts, job, options, site).command.text(environment);
}

TEST_CASE("each GPU gets a worker, and masters spread over the hosts") {
  CHECK_THAT(command(cluster_of(2, 8)), ContainsSubstring("-n 17 --host n1:9,n2:8 "));
  CHECK_THAT(command(cluster_of(2, 8), {.sync = true}),
             ContainsSubstring("-n 16 --host n1:8,n2:8 "));
  CHECK_THAT(command(cluster_of(2, 8), {.master_per_node = true}), ContainsSubstring("n1:9,n2:9 "));
  CHECK_THAT(command(cluster_of(2, 8), {.may_choose_masters = true}),
             ContainsSubstring("n1:9,n2:9 ") && ContainsSubstring("--masters per-node"));
  CHECK_THAT(command(cluster_of(2, 2), {.masters = 2}),
             ContainsSubstring("n1,n2,n1,n1,n2,n2 --map-by seq"));
  CHECK_THAT(command(cluster_of(2, 8), {.uses_every_gpu = false}), ContainsSubstring("-n 3 "));
  CHECK_THAT(command(cluster_of(2, 0), {}, {.workers = 3}), ContainsSubstring("n1:4,n2:3 "));
  CHECK_THAT(command({{"", {.gpus = 1}}}), ContainsSubstring("-n 1 "));
}

TEST_CASE("ULFM is on unless it would displace UCX on an RDMA network") {
  const auto ulfm = ContainsSubstring("--with-ft ulfm");
  const Environment by_default{{"OMPI_MCA_pml", "ob1"}, {"FASTNET_DEFAULT_PML", "ob1"}};
  CHECK_THAT(command(cluster_of(2, 8)), ulfm);
  CHECK_THAT(command(cluster_of(1, 8, true)), ulfm);
  CHECK_THAT(command(cluster_of(2, 8, true), {}, {}, by_default),
             !ulfm && ContainsSubstring("pml=ucx"));
  CHECK_THAT(command(cluster_of(2, 8, true), {}, {}, {{"OMPI_MCA_pml", "ob1"}}), ulfm);
  CHECK_THAT(command(cluster_of(2, 8, true), {}, {.ulfm = true}), ulfm);
}

TEST_CASE("the fastest shared subnet is chosen, and the environment is passed on") {
  CHECK_THAT(
      command(cluster_of(2, 8), {.arguments = {"train", "it's.cfg"}}, {.forwarded = {"MINE"}},
              {{"NCCL_DEBUG", "WARN"}, {"PATH", "/bin"}, {"MINE", "1"}, {"PATHS_SECRET", "1"}}),
      ContainsSubstring("btl_tcp_if_include 10.1.0.0/24") && ContainsSubstring("-x NCCL_DEBUG") &&
          ContainsSubstring("-x PATH ") && ContainsSubstring("-x MINE") &&
          !ContainsSubstring("SECRET") && ContainsSubstring(R"(train 'it'\''s.cfg')"));
  CHECK(dist::is_host_only("br-0123456789ab"));
  CHECK_FALSE(dist::is_host_only("br-uplink"));
}

Notice notice(Notice::Kind kind, int rank = 0, int64_t number = 0, const std::string& text = "") {
  const std::string line = Notice{kind, rank, number, text}.line();
  return Notice::parse(std::string_view(line).substr(0, line.size() - 1)).value();
}

// Plays a heartbeat a second from each of `ranks`, up to the first request or `end`.
Request play(Attempt& attempt, double& now, double end, const std::vector<int>& ranks,
             bool saving = false) {
  while (++now < end) {
    for (const int rank : ranks) attempt.hear(notice(Notice::Kind::heartbeat, rank, saving), now);
    if (const Request request = attempt.next_request(now); request != Request::none) return request;
  }
  return Request::none;
}

TEST_CASE("an attempt is stopped with as little loss as its faults allow") {
  Attempt attempt(3, 15);
  double now = 0;
  attempt.hear(notice(Notice::Kind::started), now);
  REQUIRE(play(attempt, now, 100, {0, 1, 2}) == Request::none);

  SECTION("a silent worker: rank 0 saves, for as long as that takes") {
    CHECK(play(attempt, now, 120, {0, 1}) == Request::save_without_waiting);
    CHECK(attempt.ending().silent_ranks == std::vector{2});
    CHECK(play(attempt, now, 500, {0}, true) == Request::none);
    CHECK(play(attempt, now, 510, {0}) == Request::terminate);
    CHECK(play(attempt, now, 520, {}) == Request::kill);
  }
  SECTION("a silent rank 0") { CHECK(play(attempt, now, 120, {1, 2}) == Request::terminate); }
  SECTION("a dead worker is replaced at the next checkpoint") {
    attempt.hear(notice(Notice::Kind::lost, 0, 2), now);
    CHECK(play(attempt, now, 500, {0, 1}) == Request::none);
    attempt.hear(notice(Notice::Kind::saved, 0, 40), now);
    CHECK(play(attempt, now, 510, {0, 1}) == Request::save_and_stop);
  }
  SECTION("Ctrl-C waits for the save, and the job does not outlive its outcome") {
    attempt.stop();
    CHECK(play(attempt, now, 102, {0, 1, 2}) == Request::save_and_stop);
    CHECK(play(attempt, now, 1000, {0, 1, 2}, true) == Request::none);
    attempt.hear(notice(Notice::Kind::exit), now);
    CHECK(play(attempt, now, 1010, {1}) == Request::terminate);
  }
  SECTION("the first error counts") {
    attempt.hear(notice(Notice::Kind::exit, 2, static_cast<int>(Cause::error), "no\nmemory"), now);
    attempt.hear(notice(Notice::Kind::exit, 0, static_cast<int>(Cause::lost_rank), "lost"), now);
    CHECK(attempt.ending().error == "no memory");
  }
}

TEST_CASE("losses are retried, and bad input and errors that repeat are not") {
  RetryPolicy policy(true);
  const auto verdict = [&policy](const Ending& ending, bool stopped = false) {
    return policy.decide(ending, stopped).kind;
  };
  CHECK(verdict({.cause = Cause::bad_input}) == Verdict::refuse);
  CHECK(verdict({.cause = Cause::diverged}) == Verdict::fail);
  CHECK(verdict({.cause = Cause::success, .outcome = "finished"}) == Verdict::succeed);
  CHECK(verdict({.cause = Cause::success, .outcome = "stopped", .signal = SIGUSR1}) ==
        Verdict::succeed);
  CHECK(verdict({.cause = Cause::success, .outcome = "stopped", .signal = SIGTERM}) ==
        Verdict::restart);
  CHECK(verdict({.started = true}, true) == Verdict::fail);  // asked to stop, and did not save

  CHECK(verdict({.cause = Cause::error, .error = "rank 1: ECC", .saved_step = 1}) ==
        Verdict::restart);
  CHECK(
      verdict({.cause = Cause::error, .error = "rank 2: ECC", .saved_step = 2, .seconds = 9000}) ==
      Verdict::restart);
  CHECK(verdict({.cause = Cause::error, .error = "rank 3: ECC", .saved_step = 3}) == Verdict::fail);

  for (int step = 10; step < 30; ++step) CHECK(verdict({.saved_step = step}) == Verdict::restart);
  for (int i = 1; i < RetryPolicy::kMostFruitless; ++i) CHECK(verdict({}) == Verdict::restart);
  CHECK(verdict({}) == Verdict::fail);
}

}  // namespace
}  // namespace fastnet::launch
