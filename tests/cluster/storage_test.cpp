// Disks that are slow, full, flaky or shared. This program's open() and fsync() take the place of
// the C library's, also within libfastnet.

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdarg>
#include <filesystem>
#include <thread>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/log.h"
#include "fastnet/data/image_files.h"
#include "fastnet/runtime/process.h"
#include "fastnet/train.h"
#include "tests/checkpoint/example.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

using checkpoint::list_steps;
using checkpoint::RunDirectory;
using checkpoint::step_name;

std::atomic<int> failing_opens = 0;
std::atomic<int> open_error = 0;
std::atomic<bool> disk_hangs = false;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (failing_opens > 0 && (flags & O_ACCMODE) == O_RDONLY) {
    --failing_opens;
    errno = open_error;
    return -1;
  }
  return reinterpret_cast<int (*)(const char*, int, ...)>(dlsym(RTLD_NEXT, "open"))(path, flags,
                                                                                    mode);
}

extern "C" int fsync(int descriptor) {
  while (disk_hangs) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, "fsync"))(descriptor);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace {

TrainOptions options_for(const Workspace& dir) {
  log::set_level(log::Level::error);
  TrainOptions options{.network = {.path = dir / "net.cfg"}, .checkpoint_dir = dir / "run"};
  options.data = dir / "data";
  options.batch_size = 8;
  options.report_every = 1;
  options.job.compute = {.device = "cpu", .threads = 1};
  return options;
}

TEST_CASE("a file that cannot be read now is not damaged") {
  open_error = GENERATE(ESTALE, EACCES);
  const TempDir dir;
  RunDirectory run(dir / "run", 0);
  run.save(example(1));
  run.save(example(2));
  const auto images = data::file_source({dir.write("a.png", "bytes"), dir / "missing.png"});

  failing_opens = 1;
  CHECK(run.resume()->checkpoint.step == 2);
  failing_opens = 1;
  CHECK(images->encoded(0) == "bytes");
  failing_opens = 100;
  CHECK_THROWS_AS(run.resume(), UnreadableFile);
  CHECK_THROWS_AS(images->encoded(0), UnreadableFile);
  failing_opens = 0;
  CHECK(list_steps(dir / "run").size() == 2);
  CHECK_THROWS_AS(images->encoded(1), data::DamagedImage);
}

TEST_CASE("training goes on while the disk hangs, and the newest checkpoints arrive") {
  const Workspace dir;
  TrainOptions options = options_for(dir);
  options.save_every = 1;
  options.stop_after = 100;
  options.test_every = 1000;
  options.on_report = [](const checkpoint::Record& report) {
    disk_hangs = report.integer("step") < 90;
    return true;
  };
  CHECK(train(options)->steps == 100);
  CHECK(list_steps(dir / "run") == std::vector{step_name(100), step_name(99), step_name(98)});
}

TEST_CASE("the best step is saved although the disk hangs and only one snapshot fits") {
  const Workspace dir;
  dir.edit("net.cfg", "outputSize=16", "outputSize=34000");
  TrainOptions options = options_for(dir);
  options.policy.rate_scale = 0.01;
  options.save_every = 1;
  options.test_every = 3;
  options.stop_after = 5;
  options.on_report = [](const checkpoint::Record& report) {
    disk_hangs = report.integer("step") < 5;
    return true;
  };
  train(options);
  CHECK(std::filesystem::read_symlink(dir / "run/best") == step_name(3));
}

TEST_CASE("--keep 0 keeps every save, and time alone brings one on") {
  const Workspace dir;
  TrainOptions options = options_for(dir);
  options.keep = 0;
  options.stop_after = 12;  // within the first epoch
  options.save_minutes = 1e-9;
  train(options);
  CHECK(list_steps(dir / "run").size() == 12);
  CHECK(TrainOptions().save_minutes == 10);
}

TEST_CASE("a save under --keep 0 does not look at the earlier ones") {
  const TempDir dir;
  RunDirectory run(dir.path(), 0);
  dir.write("step-000000001.partial/file", "");  // which any pass over the directory tidies up
  run.save(example(2));
  CHECK(is_directory(dir / "step-000000001.partial"));
}

TEST_CASE("a signal stops one run of a process, and not the next") {
  const Workspace dir;
  TrainOptions options = options_for(dir);
  options.epochs = 1;
  stop_on_signal(SIGUSR1, false);
  options.on_report = [](const checkpoint::Record&) { return std::raise(SIGUSR1) == 0; };
  CHECK(train(options)->reason == "got SIGUSR1");
  options.on_report = {};
  CHECK(train(options)->status == "finished");
}

TEST_CASE("a holder that has been taken over can write nothing") {
  const TempDir dir;
  RunDirectory old(dir.path(), 1, {.launch = "launch", .attempt = 0});
  old.save(example(1));
  const bool by_hand = GENERATE(false, true);
  if (by_hand) std::filesystem::remove(dir / ".lock");
  RunDirectory successor(dir.path(), 1, {.launch = by_hand ? "" : "launch", .attempt = 1});
  successor.write_outcome(checkpoint::Record().set("status", "running"));

  const auto taken_over = ContainsSubstring("taken the run over");
  CHECK_THROWS_WITH(old.save(example(1, 99)), taken_over);
  CHECK_THROWS_WITH(old.save(example(2)), taken_over);
  CHECK_THROWS_WITH(old.write_outcome(checkpoint::Record().set("status", "failed")), taken_over);
  CHECK_THROWS_WITH(old.append_metrics(checkpoint::Record().set("step", 2)), taken_over);
  CHECK(list_steps(dir.path()) == std::vector{step_name(1)});
  CHECK(successor.resume()->checkpoint.weights[0].values[0] == 1);
  CHECK_THAT(dir.read("outcome.json"), ContainsSubstring("running"));
  CHECK_FALSE(is_file(dir / "metrics.jsonl"));
  CHECK_THROWS_AS(RunDirectory(dir.path(), 1, {.launch = "launch", .attempt = 0}), InputError);
}

TEST_CASE("a holder that is taken over in the middle of a save does not finish it") {
  const TempDir dir;
  RunDirectory old(dir.path(), 1, {.launch = "launch", .attempt = 0});
  std::optional<RunDirectory> successor;
  old.save_in_background([&] {
    successor.emplace(dir.path(), 1, checkpoint::LockClaim{.launch = "launch", .attempt = 1});
    return example(1);
  });
  CHECK_THROWS_WITH(old.wait(), ContainsSubstring("taken the run over"));
  CHECK(list_steps(dir.path()).empty());
}

TEST_CASE("a dead host's lock is named, and waited for") {
  const TempDir dir;
  File lock(dir.write(".lock", "node7 4242 0 \n"), File::Mode::append);
  REQUIRE(flock(lock.descriptor(), LOCK_EX) == 0);
  CHECK_THAT(
      message_of([&] { RunDirectory run(dir.path(), 1, {.patience_seconds = 0.1}); }),
      ContainsSubstring("process 4242 on node7") && ContainsSubstring("delete " + dir / ".lock"));
  const auto lease_ends = [&lock] {
    lock = File();
    return false;
  };
  CHECK_NOTHROW(RunDirectory(dir.path(), 1, {.cancelled = lease_ends}));
}

TEST_CASE("outcome.json tells of a disk that is quite full") {
  const Workspace dir;
  std::filesystem::create_directory(dir / "disk");
  const std::string mount =
      "unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o size=1m none disk; ";
  SKIP_UNLESS(dir.run(mount + "'").status == 0, "file systems cannot be mounted");
  const Finished finished = dir.run(mount + train_into("disk/run") +
                                    "--device cpu --epochs 100000 --keep 0 || cp "
                                    "disk/run/outcome.json .; fastnet eval disk/run --device cpu'");
  CHECK(finished.status == 0);
  CHECK(dir.outcome(".")["status"] == "failed");
  CHECK_THAT(dir.outcome(".")["reason"].get<std::string>(), ContainsSubstring("No space left"));
  CHECK(dir.outcome(".")["steps"] > 0);
}

}  // namespace
}  // namespace fastnet::test
