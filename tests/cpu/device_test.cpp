#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "fastnet/core/error.h"
#include "fastnet/cpu/backend.h"
#include "fastnet/cpu/threads.h"
#include "tests/support/catch.h"
#include "tests/support/chain.h"

using namespace fastnet;
using namespace fastnet::test;

TEST_CASE("Host memory is zeroed, aligned and counted") {
  const auto backend = cpu::make_backend(1);
  Device& device = backend->device();
  for (const size_t bytes : {0, 1, 5000}) {
    const Buffer plain = device.allocate(bytes);
    const Buffer pinned = device.allocate_pinned(bytes);
    const SharedBuffer shared = device.allocate_shared(bytes);
    for (const Buffer* buffer : {&plain, &pinned, &shared.buffer}) {
      CHECK(buffer->bytes() == bytes);
      CHECK(reinterpret_cast<uintptr_t>(buffer->data()) % 512 == 0);
      CHECK(std::all_of(buffer->as<char>(), buffer->as<char>() + bytes, std::logical_not{}));
    }
  }
  CHECK(device.peak_bytes() == 10000);
  CHECK(device.free_bytes() > 0);
  CHECK_THROWS_WITH(device.allocate(size_t{1} << 60),
                    ContainsSubstring("1152921504606846976 bytes"));
}

TEST_CASE("Another process can map shared memory") {
  const auto backend = cpu::make_backend(1);
  SharedBuffer shared = backend->device().allocate_shared(2 * sizeof(int));
  shared.buffer.as<int>()[0] = 20;
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    shared.buffer = {};  // what the fork inherited must play no part
    const Buffer mapped = backend->device().map(shared.handle, 2 * sizeof(int));
    mapped.as<int>()[1] = mapped.as<int>()[0] + 1;
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(shared.buffer.as<int>()[1] == 21);
}

TEST_CASE("A handle opens only the memory that it was made for") {
  const auto backend = cpu::make_backend(1);
  Device& device = backend->device();
  SharedBuffer first = device.allocate_shared(100);
  first.buffer.as<int>()[0] = 7;
  const Buffer mapped = device.map(first.handle, 100);
  CHECK_THROWS_WITH(device.map(first.handle, 101), ContainsSubstring("a block of 100"));

  first.buffer = {};
  CHECK(mapped.as<int>()[0] == 7);
  CHECK_THROWS_AS(device.map(first.handle, 100), Error);
  const SharedBuffer second = device.allocate_shared(100);  // takes the descriptor's number
  CHECK_THROWS_WITH(device.map(first.handle, 100), ContainsSubstring("has freed it"));
  CHECK_THROWS_AS(device.map({}, 100), Error);
}

TEST_CASE("A parallel loop covers its range once, and passes on what is thrown") {
  const cpu::ThreadScope scope(3);
  for (const int count : {0, 2, 10}) {
    std::vector<int> visits(count);
    cpu::parallel_for(count, [&](cpu::Share outer) {
      cpu::parallel_for(outer.end - outer.begin, [&](cpu::Share inner) {
        for (int64_t i = inner.begin; i < inner.end; ++i) visits[outer.begin + i] += 1 + inner.part;
      });
    });
    CHECK(visits == std::vector<int>(count, 1));
  }
  CHECK_THROWS_AS(cpu::parallel_for(3, [](cpu::Share) { throw InputError("bad"); }), InputError);
}

#ifdef __x86_64__
TEST_CASE("Denormals are zero on every thread of a scope, and the caller's come back") {
  const volatile float least_normal = std::numeric_limits<float>::min();
  std::vector<float> halves(3, 1);
  {
    const cpu::ThreadScope scope(3);
    cpu::parallel_for(3, [&](cpu::Share share) { halves[share.part] = least_normal / 2; });
  }
  CHECK(halves == std::vector<float>(3, 0));
  CHECK(least_normal / 2 > 0);
}
#endif

TEST_CASE("The CPU back end refuses what it cannot run") {
  const Chain chain = Chain({2, 2, 2}).dense(3).classify();
  const Program program = chain.program(Mode::train);
  Target target = cpu_targets().back();
  Runner runner(target, program, chain.weights());
  CHECK_THROWS_WITH(runner.executor().collect(), ContainsSubstring("no step"));
  CHECK_THROWS_WITH(runner.step(chain.make_batch(6, 0)), ContainsSubstring("too large"));

  HostBatch batch = chain.make_batch(5, 0);
  batch.samples[4].label = 3;
  CHECK_THROWS_WITH(runner.step(batch), ContainsSubstring("label 3 is not one of 3 classes"));
  batch.samples[4] = {.top = 1};
  CHECK_THROWS_WITH(runner.step(batch), ContainsSubstring("leaves its image"));

  target.precision = Precision::bf16;
  CHECK_THROWS_AS(Runner(target, program, chain.weights()), InputError);
}
