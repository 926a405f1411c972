// How a run ends: what it saves first, what it says, and what outcome.json then holds.

#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/data/formats/numpy_array.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kResume = "fastnet train --resume run --device cpu --threads 1 ";

std::string on_cpu() { return train() + "--device cpu "; }
std::string endless() { return on_cpu() + "--epochs 10000000 --save-every 200 "; }
int64_t saved_step(const Workspace& dir) { return checkpoint::load(dir / "run").checkpoint.step; }

// The first line of the log that warns or tells of an error.
std::string first_complaint(const std::string& log) {
  const size_t at = std::min(log.find("warning: "), log.find("error: "));
  return at == std::string::npos ? "" : log.substr(at, log.find('\n', at) - at);
}

TEST_CASE("Ctrl-C saves although it also ends the reader of the log") {
  const Workspace dir;
  dir.write("job", "trap : INT; { trap : INT; " + endless() + "2>&1; echo $? >status; } | cat >&2");
  Process job = dir.start("sh job");
  job.wait_for_log("saved step");
  kill(-job.pid(), SIGINT);
  job.wait();
  CHECK(dir.read("status") == "0\n");
  CHECK(dir.outcome()["status"] == "stopped");
  CHECK(dir.outcome()["steps"] == saved_step(dir));
}

TEST_CASE("frozen workers do not keep a fault-tolerant job from ending") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  Process job = dir.start(mpirun(4, "--with-ft ulfm") + endless() + "--worker-timeout 2");
  job.wait_for_log("saved step");
  for (const int rank : {1, 2}) job.signal_rank(rank, SIGSTOP);
  for (const int rank : {1, 2})
    job.wait_for_log(fmt::format("worker rank {} has been silent", rank));
  job.signal_rank(0, SIGUSR1);
  CHECK(job.wait().status == 0);
  CHECK(dir.outcome()["status"] == "stopped");
}

TEST_CASE("a frozen master, or a frozen synchronous rank, is named first") {
  const auto [flags, rank] = GENERATE(std::pair("--masters 2", 1), std::pair("--mode sync", 2));
  const Workspace dir;
  Process job = dir.start(mpirun(3) + endless() + flags + " --worker-timeout 2");
  job.wait_for_log("saved step");
  const size_t logged = job.log().size();
  job.signal_rank(rank, SIGSTOP);
  const Finished finished = job.wait();
  CHECK(finished.status == 1);
  CHECK_THAT(first_complaint(finished.err.substr(logged)),
             ContainsSubstring(fmt::format("rank {}", rank)) && ContainsSubstring("is silent"));
}

// mpirun leaves rank 0 a quarter of a second, which a busy machine may not give it.
TEST_CASE("a worker's death without ULFM is never taken for Ctrl-C") {
  const Workspace dir;
  Process job = dir.start(mpirun(3) + endless());
  job.wait_for_log("saved step");
  job.signal_rank(2, SIGKILL);
  job.wait();
  CHECK(dir.outcome()["status"] != "stopped");
  CHECK(dir.outcome()["steps"] > 0);
  if (dir.outcome()["status"] == "failed") {
    CHECK_THAT(dir.outcome()["reason"].get<std::string>(), ContainsSubstring("rank 2 has died"));
  }
}

TEST_CASE("a sole rank does not outlive its mpirun") {
  const Workspace dir;
  Process job = dir.start(mpirun(1) + endless());
  job.wait_for_log("saved step");
  job.signal(SIGKILL);
  job.wait();
  CHECK(dir.outcome()["status"] == "stopped");
}

TEST_CASE("a rank that dies before MPI_Init ends a fault-tolerant job") {
  SKIP_UNLESS(has_ulfm(), "this MPI has no ULFM");
  const Workspace dir;
  const Finished finished =
      dir.run(mpirun(2, "--with-ft ulfm") + endless() + ": -n 1 sh -c 'kill -KILL $$'");
  CHECK(finished.status != 0);
  CHECK_THAT(finished.err, ContainsSubstring("a rank died before MPI_Init"));
}

TEST_CASE("a finished run says that nothing was left, and keeps its totals through a failure") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--epochs 1");
  const Finished again = dir.succeed(kResume);
  CHECK_THAT(again.out, ContainsSubstring("nothing was left to do"));
  CHECK_THAT(again.err, ContainsSubstring("raise --epochs"));

#ifndef __SANITIZE_ADDRESS__
  dir.run(
      "sh -c 'ulimit -v 6000000; ulimit -s 8192; exec fastnet train --resume run --device cpu "
      "--threads 1024'");
  CHECK(dir.outcome()["status"] == "failed");
#endif
  CHECK(dir.outcome()["steps"] == kStepsPerEpoch);
  CHECK(dir.outcome()["samples"] == kTrainSamples);
}

TEST_CASE("a run that diverges keeps a sound checkpoint, and the advised command goes back to it") {
  const bool from_the_start = GENERATE(false, true);
  const Workspace dir;
  const std::string flags = "--save-every 1 --keep 1 --test-every 1000 ";
  if (!from_the_start) dir.succeed(on_cpu() + flags + "--stop-after 5");
  const Finished failed = dir.run(on_cpu() + flags + "--rate-scale 1000");
  INFO(failed.err);
  REQUIRE(failed.status == 1);
  CHECK(saved_step(dir) == (from_the_start ? 0 : 5));

  const size_t begin = failed.err.rfind("`fastnet train") + 1;
  const std::string advised = failed.err.substr(begin, failed.err.find('`', begin) - begin);
  dir.succeed(advised + " --device cpu --threads 1");
  CHECK(dir.outcome()["test_accuracy"] > 0.9);
  CHECK(dir.outcome()["samples"] == 10 * kTrainSamples);
}

TEST_CASE("weights that are huge but finite give an error, and no NaN") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--stop-after 0");
  checkpoint::Checkpoint huge = checkpoint::load(dir / "run").checkpoint;
  for (auto& tensor : huge.weights) {
    for (float& value : tensor.values) value *= 1e30F;
  }
  checkpoint::RunDirectory(dir / "run", 0).save(huge);
  dir.write("image.pgm", "P5 6 6 255\n" + std::string(36, 'x'));
  for (const std::string command : {"predict run image.pgm", "eval run"}) {
    const Finished finished = dir.run("fastnet " + command + " --device cpu");
    CHECK(finished.status != 0);
    CHECK_THAT(finished.err, ContainsSubstring("diverged"));
    CHECK(finished.out.empty());
  }
}

TEST_CASE("a restart does not renew a run's patience") {
  const Workspace dir;
  const std::string flags = "--device cpu --epochs 100 --patience 3 ";
  dir.succeed(train_into("unbroken") + flags);
  const int64_t steps = dir.outcome("unbroken")["steps"];
  dir.succeed(fmt::format("{}{} --stop-after {}", train(), flags, steps - kStepsPerEpoch));
  dir.succeed(train() + flags);
  CHECK(dir.outcome()["steps"] == steps);
}

TEST_CASE("resuming on other pixels is logged, and on another image size refused") {
  const Workspace dir;
  dir.succeed(on_cpu() + "--stop-after 1");
  const std::string name = "data/train-images-idx3-ubyte";
  std::string images = dir.read(name);
  CHECK_THAT(dir.succeed(std::string(kResume) + "--stop-after 2").err,
             !ContainsSubstring("other pixels"));
  images.back() ^= 1;
  dir.write(name, images);
  CHECK_THAT(dir.succeed(std::string(kResume) + "--stop-after 3").err,
             ContainsSubstring("other pixels"));

  for (const std::string& file : {name, std::string("data/t10k-images-idx3-ubyte")}) {
    images = dir.read(file);
    images[15] = 12;  // the width
    dir.write(file, images + images.substr(16));
  }
  CHECK_THAT(dir.refuse(kResume), ContainsSubstring("are 1x6x12, but were 1x6x6"));
}

TEST_CASE("a streamed file that is rewritten is named") {
  const auto [source, file] =
      GENERATE(std::pair("packed", "packed"), std::pair("arrays", "arrays/train_images.npy"));
  const Workspace dir;
  dir.succeed("fastnet pack data packed");
  dir.write("arrays/train_images.npy",
            data::npy_header("|u1", {1000, 6, 6}) + std::string(36'000, 'x'));
  dir.write("arrays/train_labels.npy",
            data::npy_header("|u1", {1000}) + std::string(998, '\0') + "\1\2");
  Process job = dir.start(
      fmt::format("fastnet train net.cfg --data {} --checkpoint-dir run --device cpu --threads 1 "
                  "--batch-size 8 --resident-mb 0 --epochs 1000000",
                  source));
  job.wait_for_log("saved step");
  fs::resize_file(dir / file, 100);
  const Finished finished = job.wait();
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, ContainsSubstring(std::string(file) + ": was rewritten"));
}

TEST_CASE("images that go missing stop the run after a save, and it resumes once they are back") {
  // A grey PNG of one pixel.
  constexpr char kPng[] =
      "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\0\0\0\0\x3a\x7e\x9b\x55\0\0\0\nIDAT\x78"
      "\x9c"
      "\x63\x60\0\0\0\2\0\1\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";
  const Workspace dir;
  for (int i = 0; i < 60; ++i) {
    dir.write(fmt::format("images/{}/{}.png", i % 3, i), {kPng, sizeof(kPng) - 1});
  }
  Process job = dir.start(
      "fastnet train net.cfg --data images --input 1x6x6 --checkpoint-dir run --device cpu "
      "--threads 1 --batch-size 8 --resident-mb 0 --epochs 10000000 --save-every 100000000");
  dir.wait_for_progress();
  fs::rename(dir / "images", dir / "away");
  const Finished finished = job.wait();
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, ContainsSubstring("put them back"));
  const int64_t step = saved_step(dir);
  CHECK(dir.outcome()["steps"] == step);
  fs::rename(dir / "away", dir / "images");
  dir.succeed(fmt::format("{} --stop-after {}", kResume, step + 1));
  CHECK(dir.outcome()["images_skipped"] == 0);
}

#ifndef __SANITIZE_ADDRESS__  // which needs terabytes of address space
TEST_CASE("a lack of memory names what was asked for, and the flag that lowers it") {
  const Workspace dir;
  const auto capped = [&dir](const std::string& flags) {
    return dir
        .run(
            "sh -c 'ulimit -v 6000000; ulimit -s 8192; exec fastnet train net.cfg --data data "
            "--checkpoint-dir run --device cpu " +
            flags + "'")
        .err;
  };
  CHECK_THAT(capped("--threads 1024"),
             ContainsSubstring("thread") && ContainsSubstring("lower --threads"));
  dir.edit("net.cfg", "outputSize=16", "outputSize=4000");
  CHECK_THAT(capped("--threads 1 --batch-size 500000"),
             ContainsSubstring("cannot allocate") && ContainsSubstring("--batch-size"));
}
#endif

TEST_CASE("weights that take several messages reach a synchronous rank whole") {
  const Workspace dir;
  dir.edit("net.cfg", "outputSize=16", "outputSize=34000");  // 17 MiB
  const std::string flags = "--device cpu --stop-after 1 --rate-scale 0.01 ";
  dir.succeed(mpirun(2) + train() + flags + "--mode sync --global-batch-size 8");
  dir.succeed(train_into("single") + flags);
  CHECK(dir.metrics()[0]["loss"] ==
        Approx(dir.metrics("single")[0]["loss"].get<double>()).epsilon(1e-4));
}

}  // namespace
}  // namespace fastnet::test
